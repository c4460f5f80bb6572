// Package secrets reads the credentials of a download, and keeps them out of all that it says.
package secrets

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
)

// shortest is the length below which a value is not hidden, since it would be found in ordinary words.
const shortest = 4

// Keeper remembers each secret that it has read.
type Keeper struct {
	Getenv func(string) string

	lock   sync.Mutex
	hidden []string
}

// Read returns a secret's value without the space around it. It is empty for the zero Secret.
func (k *Keeper) Read(secret download.Secret) (string, error) {
	var value, origin string
	switch {
	case secret.SecretName != "":
		value, origin = k.Getenv(secret.Variable()), fmt.Sprintf("the key %s of Secret %s", secret.SecretKey, secret.SecretName)
	case secret.File != "":
		content, err := os.ReadFile(secret.File)
		if err != nil {
			return "", fmt.Errorf("%w; mount the file with secretVolumes", err)
		}
		value, origin = string(content), secret.File
	default:
		return "", nil
	}
	if value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")); value == "" {
		return "", fmt.Errorf("%s is empty", origin)
	}
	k.Hide(value)
	return value, nil
}

// Hide adds a value that was got in another way, or is part of one that was read.
func (k *Keeper) Hide(value string) {
	k.lock.Lock()
	defer k.lock.Unlock()
	if len(value) >= shortest && !slices.Contains(k.hidden, value) {
		k.hidden = append(k.hidden, value, url.QueryEscape(value))
	}
}

// query finds that of a URL, which may be a signature.
var query = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)

// Redact returns a text without any secret. Servers and libraries quote what they were sent.
func (k *Keeper) Redact(text string) string {
	k.lock.Lock()
	defer k.lock.Unlock()
	for _, value := range k.hidden {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return query.ReplaceAllString(text, "$1")
}
