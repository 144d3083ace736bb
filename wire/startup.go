package wire

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// extensionPrefix starts the names of options for the protocol itself.
const extensionPrefix = "_pq_."

// parseStartup reads a start-up message. If that asks for more than protocol
// 3.0, it also returns the message that says what the client gets.
func parseStartup(packet []byte) (startup pgdata.Startup, downgrade *pgproto3.NegotiateProtocolVersion, err error) {
	major, minor := binary.BigEndian.Uint16(packet), binary.BigEndian.Uint16(packet[2:])
	if major != 3 {
		return startup, nil, pgerr.New(pgerr.FeatureNotSupported,
			"unsupported frontend protocol %d.%d: server supports 3.0 to 3.0", major, minor)
	}
	// Every minor version has this layout, but pgproto3 reads only those it knows.
	binary.BigEndian.PutUint32(packet, pgproto3.ProtocolVersion30)
	var m pgproto3.StartupMessage
	if m.Decode(packet) != nil {
		return startup, nil, violation("invalid startup packet layout")
	}
	if startup.Parameters, err = parseOptions(m.Parameters["options"]); err != nil {
		return startup, nil, err
	}
	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(m.Parameters)) {
		value := m.Parameters[name]
		if err := cmp.Or(pgdata.CheckText(name), pgdata.CheckText(value)); err != nil {
			return startup, nil, err
		}
		switch {
		case name == "user" || name == "database" || name == "options":
		case name == "replication":
			if !slices.Contains([]string{"false", "f", "off", "no", "n", "0"}, strings.ToLower(value)) {
				return startup, nil, pgerr.Unsupported("replication")
			}
		case strings.HasPrefix(name, extensionPrefix):
			extensions = append(extensions, name)
		default:
			set(startup.Parameters, name, value)
		}
	}
	if startup.User = m.Parameters["user"]; startup.User == "" {
		return startup, nil, pgerr.New(pgerr.InvalidAuthorization, "no PostgreSQL user name specified in startup packet")
	}
	startup.Database = cmp.Or(m.Parameters["database"], startup.User)
	if minor > 0 || extensions != nil {
		// Despite its name the field holds the whole version, as libpq insists.
		downgrade = &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions}
	}
	return startup, downgrade, nil
}

// set replaces a setting, whose name may have been given in another case.
func set(settings map[string]string, name, value string) {
	maps.DeleteFunc(settings, func(other, _ string) bool { return strings.EqualFold(name, other) })
	settings[name] = value
}

// parseOptions reads settings written as "-c name=value" or "--name=value".
func parseOptions(options string) (map[string]string, error) {
	settings := map[string]string{}
	for words := splitOptions(options); len(words) > 0; words = words[1:] {
		word := words[0]
		if word == "-c" && len(words) > 1 {
			words = words[1:]
			word += words[0]
		}
		if !strings.HasPrefix(word, "-c") && !strings.HasPrefix(word, "--") {
			return nil, pgerr.New(pgerr.SyntaxError, "invalid command-line argument for server process: %s", word).
				WithHint("Write each option as -c name=value.")
		}
		name, value, ok := strings.Cut(word[2:], "=")
		if !ok || name == "" {
			return nil, pgerr.New(pgerr.SyntaxError, "option %s requires a name and a value", word)
		}
		set(settings, strings.ReplaceAll(name, "-", "_"), value)
	}
	return settings, nil
}

// splitOptions splits at white space. A backslash protects the next character.
func splitOptions(options string) []string {
	var words []string
	var word []byte
	for i := 0; i <= len(options); i++ {
		switch {
		case i == len(options) || strings.IndexByte(" \t\n\r\v\f", options[i]) >= 0:
			if len(word) > 0 {
				words, word = append(words, string(word)), word[:0]
			}
		case options[i] != '\\':
			word = append(word, options[i])
		case i+1 < len(options):
			i++
			word = append(word, options[i])
		}
	}
	return words
}
