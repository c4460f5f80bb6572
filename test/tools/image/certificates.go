package main

import (
	"encoding/pem"
	"os"
	"path/filepath"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// certificatesFile is where Go looks for the trusted CAs on Linux. It reads that folder also if SSL_CERT_FILE names a private CA.
const certificatesFile = "etc/ssl/certs/ca-certificates.crt"

// writeCertificates adds Mozilla's CAs to an image's files. They come from a pinned module, so that every build has the same.
func writeCertificates(dir string) error {
	var text []byte
	for root := range bundle.Roots() {
		// A file cannot say that a CA is trusted only up to some date.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	name := filepath.Join(dir, certificatesFile)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, text, 0o644)
}
