package wire

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"github.com/dredge/dredge/password"
	"github.com/dredge/dredge/pgerr"
)

// authenticate has the client prove by SCRAM that it knows the user's password.
func (c *conn) authenticate(user string) error {
	credentials, err := c.credentials(user)
	if err != nil {
		return err
	}
	// As in PostgreSQL, the name inside the exchange is ignored.
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return credentials, nil })
	if err != nil {
		return err
	}

	var first pgproto3.SASLInitialResponse
	if err := c.ask(&pgproto3.AuthenticationSASL{AuthMechanisms: c.mechanisms()}, &first); err != nil {
		return err
	}
	if !slices.Contains(c.mechanisms(), first.AuthMechanism) {
		return violation("client selected an invalid SASL authentication mechanism")
	}
	if bindsChannel(first.Data) != (first.AuthMechanism == boundMechanism) {
		return violation("malformed SCRAM message: its channel binding does not agree with the mechanism %s", first.AuthMechanism)
	}
	// This also refuses a client that says that it would have bound, had that been offered.
	exchange := server.NewConversationWithChannelBinding(c.binding)
	challenge, err := exchange.Step(string(first.Data))
	if err != nil {
		return violation("malformed SCRAM message: %w", err)
	}
	if exchange.AuthzID() != "" {
		return pgerr.Unsupported("a SCRAM authorization identity")
	}

	var proof pgproto3.SASLResponse
	if err := c.ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, &proof); err != nil {
		return err
	}
	signature, err := exchange.Step(string(proof.Data))
	if err != nil || !exchange.Valid() {
		c.logger.Warn("password authentication failed", "user", user, "address", c.socket.RemoteAddr().String())
		return pgerr.New(pgerr.InvalidPassword, `password authentication failed for user "%s"`, user)
	}
	if err := c.out.send(&pgproto3.AuthenticationSASLFinal{Data: []byte(signature)}); err != nil {
		return err
	}
	return c.out.send(&pgproto3.AuthenticationOk{})
}

// credentials returns a decoy for a user who cannot log in.
func (c *conn) credentials(user string) (scram.StoredCredentials, error) {
	var verifier string
	err := c.call(func(ctx context.Context) (err error) {
		verifier, err = c.server.Backend.Verifier(ctx, user)
		return err
	})
	if err != nil {
		// The cause is not for a peer who has yet to prove who it is.
		if c.ctx.Err() == nil {
			c.logger.Error("could not look up a role", "user", user, "error", err)
		}
		return scram.StoredCredentials{}, pgerr.New(pgerr.From(err).Code, "could not look up the role").
			WithHint("The server's log has the details.")
	}
	decoy := password.Decoy(c.server.registry.decoySecret(), user)
	credentials, err := password.ParseVerifier(verifier)
	if err == nil {
		return credentials, nil
	}
	if verifier != "" {
		c.logger.Error("role has an unusable password", "user", user, "error", err)
	}
	return decoy, nil
}

// ask sends one step of the exchange, and reads the client's answer.
func (c *conn) ask(question pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	if err := c.out.sendNow(question); err != nil {
		return err
	}
	kind, err := c.in.next()
	switch {
	case err != nil:
		return err
	case kind == terminateMessage:
		return errGone
	case kind != passwordMessage:
		return violation("expected SASL response, got message type %d", kind)
	}
	body, err := c.in.body()
	if err != nil {
		return err
	}
	return decode(body, answer)
}
