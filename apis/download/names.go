package download

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"
)

var errEndpointForm = errors.New("endpointUrl must be a URL, or {secretName, secretKey}")

// ParseURL reads the address of a server, for which https is the default. Its error never quotes the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Hostname() == "":
		return nil, errors.New("must be a URL that starts with https:// or http://")
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		return nil, errors.New("must have no user, password or query; put credentials in a Secret")
	}
	address.Path, address.RawPath = strings.TrimRight(address.Path, "/"), ""
	return address, nil
}

// ParseEndpoint is ParseURL for an S3 server, whose address has no path.
func ParseEndpoint(text string) (*url.URL, error) {
	address, err := ParseURL(text)
	if err == nil && address.Path != "" {
		return nil, errors.New("must be the server alone, with no path; name the bucket under buckets")
	}
	return address, err
}

var repoID = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)

// IsRepoID says whether a text can be the name of a repository on the Hugging Face Hub. Its folder in a cache has -- for the slash.
func IsRepoID(text string) bool {
	return repoID.MatchString(text) && !strings.Contains(text, "--") && !strings.Contains(text, "..")
}

// FileTarget returns where a single file goes. A target that is empty or ends in a slash is a folder, in which it keeps its name.
func FileTarget(source, target string) string {
	if target == "" || target == "." || strings.HasSuffix(target, "/") {
		return path.Join(target, path.Base(source))
	}
	return path.Clean(target)
}

// Below returns a path as seen from a folder, and whether it is that folder or in it. A relative path starts at the folder.
func Below(folder, name string) (string, bool) {
	name = path.Clean(name)
	if path.IsAbs(name) {
		rest, inside := strings.CutPrefix(name+"/", strings.TrimSuffix(path.Clean(folder), "/")+"/")
		return path.Clean(rest), inside
	}
	return name, name != ".." && !strings.HasPrefix(name, "../")
}
