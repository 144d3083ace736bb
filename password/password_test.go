package password_test

import (
	"strings"
	"testing"

	"github.com/xdg-go/scram"

	"github.com/dredge/dredge/password"
)

func TestVerifierMatchesWhatClientsDerive(t *testing.T) {
	for given, prepared := range map[string]string{
		"secret": "secret", "I\u00adX": "IX", "\u2168": "IX", "bell\a\u2168": "bell\a\u2168", "\xff": "\xff", "\u00ad": "\u00ad",
	} {
		verifier, err := password.NewVerifier(given)
		if err != nil {
			t.Fatal(err)
		}
		got, err := password.ParseVerifier(verifier)
		if err != nil {
			t.Fatal(err)
		}
		client, _ := scram.SHA256.NewClientUnprepped("", prepared, "")
		want, err := client.GetStoredCredentialsWithError(got.KeyFactors)
		if err != nil || string(got.StoredKey) != string(want.StoredKey) || string(got.ServerKey) != string(want.ServerKey) {
			t.Errorf("%q was not prepared as %q: %v", given, prepared, err)
		}
	}
}

func TestIsVerifier(t *testing.T) {
	good, _ := password.NewVerifier("secret")
	if !password.IsVerifier(good) {
		t.Errorf("refused %q", good)
	}
	for _, bad := range []string{"", "secret", good[1:], good[:len(good)-4], good + ":x", strings.Replace(good, "$4096:", "$0:", 1)} {
		if password.IsVerifier(bad) {
			t.Errorf("accepted %q", bad)
		}
	}
}
