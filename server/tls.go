package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// tls returns the TLS configuration, which is nil without a certificate. That is
// allowed only on loopback, or on request.
func (c Config) tls() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		address, err := net.ResolveTCPAddr("tcp", c.Listen)
		if err == nil && !address.IP.IsLoopback() && !c.AllowPlaintext {
			err = fmt.Errorf("%s can be reached from other machines: give --tls-cert and --tls-key, or --allow-plaintext", c.Listen)
		}
		return nil, err
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("cannot load the TLS certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, NextProtos: []string{"postgresql"}}, nil
}
