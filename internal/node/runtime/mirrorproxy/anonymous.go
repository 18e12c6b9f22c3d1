package mirrorproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// maxTokenAnswer is the limit on a token service's answer.
const maxTokenAnswer = 1 << 20

// anonymous pulls with no credential but a token that a mirror gives to anybody.
type anonymous struct {
	client *http.Client
	log    *log.Logger
}

// RoundTrip never answers with a challenge or a redirect.
func (a anonymous) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.send(request, "")
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		if token := a.token(request.Context(), response.Header.Values("WWW-Authenticate")); token != "" {
			response.Body.Close()
			response, err = a.send(request, token)
		}
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized {
		a.log.Printf("%s asks for a login, and gets no pull secret; to give it one, name it in KUBE_REGISTRY_MIRRORS "+
			"with https and for each registry, not for *", request.URL.Host)
		response.StatusCode = http.StatusForbidden
	}
	response.Header.Del("WWW-Authenticate")
	response.Header.Del("Location")
	return response, nil
}

func (a anonymous) send(original *http.Request, token string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(original.Context(), original.Method, original.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"Accept", "Accept-Encoding", "Range", "User-Agent"} {
		for _, value := range original.Header.Values(name) {
			request.Header.Add(name, value)
		}
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return a.client.Do(request)
}

// token returns "" if the challenges lead to none.
func (a anonymous) token(ctx context.Context, challenges []string) string {
	address := tokenURL(challenges)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if address == "" || err != nil {
		return ""
	}
	response, err := a.client.Do(request)
	if err != nil {
		a.log.Print(err)
		return ""
	}
	defer response.Body.Close()
	var answer struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxTokenAnswer)).Decode(&answer) != nil {
		return ""
	}
	return cmp.Or(answer.Token, answer.AccessToken)
}

var challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|([^\s,"]+))`)

// tokenURL returns where the first Bearer challenge says to ask for a token, or "".
func tokenURL(challenges []string) string {
	for _, challenge := range challenges {
		scheme, rest, _ := strings.Cut(strings.TrimSpace(challenge), " ")
		parameters := map[string]string{}
		for _, match := range challengeParameter.FindAllStringSubmatch(rest, -1) {
			parameters[strings.ToLower(match[1])] = match[2] + match[3]
		}
		realm, err := url.Parse(parameters["realm"])
		if !strings.EqualFold(scheme, "Bearer") || err != nil || realm.Scheme != "http" && realm.Scheme != "https" {
			continue
		}
		query := realm.Query()
		if service := parameters["service"]; service != "" {
			query.Set("service", service)
		}
		for scope := range strings.FieldsSeq(parameters["scope"]) {
			query.Add("scope", scope)
		}
		realm.RawQuery = query.Encode()
		return realm.String()
	}
	return ""
}
