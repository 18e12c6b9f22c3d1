package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// session is the right to push to one repository.
type session struct {
	repo      name.Repository
	anonymous bool
	http      *http.Client
}

// login returns a session that may also read from the other repositories. Each is made once.
func (c *Client) login(ctx context.Context, repo name.Repository, others ...name.Repository) (*session, error) {
	scopes := []string{repo.Scope(transport.PushScope)}
	for _, other := range others {
		scopes = append(scopes, other.Scope(transport.PullScope))
	}
	open, _ := c.sessions.LoadOrStore(fmt.Sprint(repo, scopes), sync.OnceValues(func() (*session, error) {
		credentials, err := keychain(c.options.AuthFiles).Resolve(repo)
		if err != nil {
			return nil, err
		}
		s := &session{repo: repo, anonymous: credentials == authn.Anonymous}
		authorised, err := transport.NewWithContext(ctx, repo.Registry, credentials, transport.NewUserAgent(c, c.options.UserAgent), scopes)
		if err != nil {
			return nil, s.explain(err)
		}
		s.http = &http.Client{Transport: authorised}
		return s, nil
	}))
	return open.(func() (*session, error))()
}

// url returns the address of something in the repository. The transport corrects the scheme.
func (s *session) url(elements ...string) *url.URL {
	return &url.URL{Scheme: "https", Host: s.repo.RegistryStr(), Path: "/v2/" + s.repo.RepositoryStr() + "/" + strings.Join(elements, "/")}
}

// answer is a response that has been read.
type answer struct {
	status int
	header http.Header
	length int64
	body   []byte
	// from is where the request went in the end.
	from *url.URL
}

// ask sends a request with no body.
func (s *session) ask(ctx context.Context, method string, address *url.URL, expected ...int) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return answer{}, err
	}
	return s.do(request, expected...)
}

func (s *session) do(request *http.Request, expected ...int) (answer, error) {
	response, err := s.http.Do(request)
	if err != nil {
		return answer{}, s.explain(err)
	}
	defer response.Body.Close()
	if err := transport.CheckError(response, expected...); err != nil {
		return answer{}, s.explain(err)
	}
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, response.ContentLength, body, response.Request.URL}, err
}

// explain adds what to do next, and drops addresses, since an upload's holds a secret.
func (s *session) explain(err error) error {
	var advice advised
	var refused *transport.Error
	var withAddress *url.Error
	switch host := s.repo.RegistryStr(); {
	case errors.As(err, &advice):
		return advice
	case errors.As(err, &refused) && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden}, refused.StatusCode):
		if s.anonymous {
			return fmt.Errorf("%w; there are no credentials for %s, "+
				"so run `docker login %[2]s` or `podman login %[2]s`", refusal{refused}, host)
		}
		return fmt.Errorf("%w; the stored credentials are wrong or may not push there, "+
			"so run `docker login %s` or `podman login %[2]s` again", refusal{refused}, host)
	case errors.As(err, &withAddress):
		return withAddress.Err
	case refused != nil:
		return refusal{refused}
	}
	return err
}

// refusal is a registry's own error, in one line.
type refusal struct{ cause *transport.Error }

func (r refusal) Error() string {
	text := fmt.Sprintf("the registry answered %d %s", r.cause.StatusCode, http.StatusText(r.cause.StatusCode))
	for _, diagnostic := range r.cause.Errors[:min(len(r.cause.Errors), 3)] {
		text += fmt.Sprintf(" %.300q", string(diagnostic.Code)+": "+diagnostic.Message)
	}
	return text
}
