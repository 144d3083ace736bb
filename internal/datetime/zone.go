package datetime

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // so that every host knows the same zones

	"github.com/dredge/dredge/pgerr"
)

// Zone is a time zone: a place's, or else a fixed offset.
type Zone struct {
	Location *time.Location
	East     int64 // in seconds
	// Standard says that it is the place's standard time, whatever its clocks show.
	Standard bool
}

// EastAt returns the zone's offset at an instant, given in seconds since 1970.
func (z Zone) EastAt(unix int64) int64 {
	if z.Location == nil || z.Location == time.UTC {
		return z.East
	}
	t := time.Unix(unix, 0).In(z.Location)
	if z.Standard && t.IsDST() {
		start, _ := t.ZoneBounds()
		t = start.Add(-time.Second)
	}
	_, east := t.Zone()
	return int64(east)
}

// EastOfWall returns the zone's offset when its clocks show a time. A time that occurs
// twice takes the offset after the clocks change, and one that is skipped the offset before.
func (z Zone) EastOfWall(wall int64) int64 {
	if after := z.EastAt(wall + secondsPerDay); z.EastAt(wall-after) == after {
		return after
	}
	before := z.EastAt(wall - secondsPerDay)
	if z.Standard {
		return z.EastAt(wall - before)
	}
	return before
}

// posixZone is a zone such as UTC+3 or -05:30, whose offset counts westwards.
var posixZone = regexp.MustCompile(`^(?:[a-z]*|<[^>]*>)([+-]?)(\d{1,3})(?::([0-5]?\d))?(?::([0-5]?\d))?$`)

// ZoneNamed finds a zone by an abbreviation, by its name in any letter case, or by an offset in POSIX's style.
func (r *Reader) ZoneNamed(name string) (Zone, error) {
	if zone, ok := r.zones[name]; ok {
		return zone, nil
	}
	zone, ok := findZone(strings.ToLower(name))
	if !ok {
		return zone, pgerr.New(pgerr.InvalidParameterValue, `time zone "%s" not recognized`, shorten(name))
	}
	const mostKept = 1000
	if r.zones == nil || len(r.zones) == mostKept {
		r.zones = map[string]Zone{}
	}
	r.zones[strings.Clone(name)] = zone
	return zone, nil
}

func findZone(name string) (zone Zone, ok bool) {
	meaning, abbreviated := abbreviations()[name]
	if abbreviated && among("+-", meaning, 0) {
		var p parts
		f := p.offset(meaning)
		return p.zone, f == sound
	}
	if m := posixZone.FindStringSubmatch(name); m != nil {
		for _, number := range m[2:] {
			n, _ := strconv.ParseInt(number, 10, 64)
			zone.East = zone.East*60 + n
		}
		const week = 7 * secondsPerDay
		ok = zone.East < week
		if m[1] != "-" {
			zone.East = -zone.East
		}
		return zone, ok
	}
	if !abbreviated {
		meaning = placeWord.ReplaceAllStringFunc(name, capitalized)
	}
	location, err := time.LoadLocation(meaning)
	return Zone{Location: location, Standard: name == "msk"}, err == nil && name != "" && name != "local"
}

var placeWord = regexp.MustCompile(`[a-z]+`)

// capitalized spells a word of a zone's name as the database of zones does.
func capitalized(word string) string {
	const odd = "of au es McMurdo DumontDUrville ComodRivadavia DeNoronha BajaNorte BajaSur EasterIsland " +
		"GMT UTC UCT US GB NZ CHAT PRC ROC ROK W SU IN ACT LHI NSW EST EDT CST CDT MST MDT PST PDT"
	for spelling := range strings.FieldsSeq(odd) {
		if strings.EqualFold(spelling, word) {
			return spelling
		}
	}
	return strings.ToUpper(word[:1]) + word[1:]
}

// abbreviations gives each that PostgreSQL knows by default its offset, or the place whose offset it follows.
var abbreviations = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for entry := range strings.SplitSeq(abbreviationTable, ";") {
		words := strings.Fields(entry)
		for _, name := range words[1:] {
			all[name] = words[0]
		}
	}
	return all
})

//nolint:misspell // TAHT is the time of Tahiti
const abbreviationTable = `
-10 hst taht; -9:30 mart; -9 akst gamt; -8 akdt pst; -7 mst pdt; -6 cst galt mdt; -5 act cdt cot est pet; -4 amt ast bot edt;
-3:30 nft nst; -3 adt bra brt clst gft pmst pyst uyt wgt; -2:30 ndt; -2 brst fnt pmdt uyst wgst; -1 azot egt fnst;
+0 azost egst gmt uct ut utc wet z zulu; +1 bst cet met mez wat wetdst; +2 bdst cest cetdst eet ist mest mesz metdst sast;
+3 eat eest eetdst fet idt; +3:30 irt; +4 msd mut ret sct; +4:30 aft; +5 must mvt pkt tft tjt uzt; +5:45 npt;
+6 almt bdt btt kgst pkst uzst xjt yekst; +6:30 mmt; +7 almst cxt ict wast; +8 awst bnt bort cct hkt myt pht wadt; +8:45 acwst;
+9 awsst jayt jst kst pwt ulast wdt; +9:30 acst cast; +10 aest chut ddut kdt ligt mpt pgt trut yapt;
+10:30 acdt acsst cadt lhst sadt; +11 aedt aesst pont vut; +12 fjt gilt mht nzst nzt tvt wakt wft; +12:45 chast;
+13 fjst nzdt tot; +13:45 chadt; America/Argentina/Buenos_Aires arst art; America/Asuncion pyt; America/Caracas vet;
America/Guyana gyt; America/Santiago clt; Antarctica/Davis davt; Antarctica/Mawson mawt; Asia/Anadyr anast anat;
Asia/Ashgabat tmt; Asia/Baku azst azt; Asia/Bishkek kgt; Asia/Colombo lkt; Asia/Irkutsk irkst irkt; Asia/Kamchatka petst pett;
Asia/Krasnoyarsk krast krat; Asia/Magadan magst magt; Asia/Novosibirsk novst novt; Asia/Omsk omsst omst; Asia/Singapore sgt;
Asia/Tbilisi gest get; Asia/Ulaanbaatar ulat; Asia/Vladivostok vlast vlat; Asia/Yakutsk yakst yakt; Asia/Yekaterinburg yekt;
Asia/Yerevan amst; Atlantic/Stanley fkst fkt; Australia/Lord_Howe lhdt; Europe/Moscow msk; Europe/Volgograd volt;
Indian/Chagos iot; Pacific/Easter easst east; Pacific/Fakaofo tkt; Pacific/Kiritimati lint; Pacific/Kosrae kost; Pacific/Niue nut;
Pacific/Rarotonga ckt`
