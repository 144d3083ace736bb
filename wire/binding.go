package wire

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/dredge/dredge/password"
)

// boundMechanism is SCRAM whose proof covers the server's certificate, so that nobody
// in the middle can pass it on.
const boundMechanism = password.Mechanism + "-PLUS"

// notingBinding returns config for one handshake, which sets c.binding. The certificate
// must be noted as it is sent, since it can be replaced at any time.
func (c *conn) notingBinding(config *tls.Config) *tls.Config {
	noting := config.Clone()
	noting.SessionTicketsDisabled = true // a resumed session is sent no certificate
	noting.Certificates = nil
	noting.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		certificate, err := chooseCertificate(config, hello)
		if err == nil {
			c.binding = bindingOf(certificate)
		}
		return certificate, err
	}
	return noting
}

// chooseCertificate chooses as crypto/tls does.
func chooseCertificate(config *tls.Config, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if config.GetCertificate != nil && (len(config.Certificates) == 0 || hello.ServerName != "") {
		if certificate, err := config.GetCertificate(hello); certificate != nil || err != nil {
			return certificate, err
		}
	}
	if len(config.Certificates) == 0 {
		return nil, errors.New("there is no certificate")
	}
	for i := range config.Certificates {
		if hello.SupportsCertificate(&config.Certificates[i]) == nil {
			return &config.Certificates[i], nil
		}
	}
	return &config.Certificates[0], nil
}

// bindingOf returns the zero binding if the certificate's signature names no hash,
// as with Ed25519, for which none is defined.
func bindingOf(certificate *tls.Certificate) scram.ChannelBinding {
	if len(certificate.Certificate) == 0 {
		return scram.ChannelBinding{}
	}
	leaf, err := x509.ParseCertificate(certificate.Certificate[0])
	if err != nil {
		return scram.ChannelBinding{}
	}
	binding, _ := scram.NewTLSServerEndpointBinding(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}})
	return binding
}

// mechanisms returns those that this connection offers, the best first.
func (c *conn) mechanisms() []string {
	if c.binding.IsSupported() {
		return []string{boundMechanism, password.Mechanism}
	}
	return []string{password.Mechanism}
}

// bindsChannel reports whether the first message of an exchange says that it will.
func bindsChannel(first []byte) bool { return strings.HasPrefix(string(first), "p=") }
