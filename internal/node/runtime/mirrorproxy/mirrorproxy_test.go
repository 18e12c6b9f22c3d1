package mirrorproxy

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestNoCredentialAndNoChallengePasses(t *testing.T) {
	var mirror *httptest.Server
	mirror = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "hunter2") {
			t.Errorf("%s got the secret: %v", r.URL, r.Header)
		}
		challenge := func(text string) {
			w.Header().Set("WWW-Authenticate", text)
			w.WriteHeader(http.StatusUnauthorized)
		}
		switch {
		case r.URL.Path == "/token" && r.URL.RawQuery == "scope=repository%3Aapp%3Apull%2Cpush&service=mirror":
			fmt.Fprint(w, `{"token":"anybody"}`)
		case r.URL.Path == "/v2/hub/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case r.URL.Path == "/v2/hub/token" && r.Header.Get("Authorization") != "Bearer anybody":
			challenge(`Bearer realm="` + mirror.URL + `/token",service=mirror, scope="repository:app:pull,push"`)
		case r.URL.Path == "/v2/hub/basic" || r.URL.Path == "/elsewhere":
			challenge(`Basic realm="mirror"`)
		default:
			fmt.Fprint(w, r.URL.RequestURI(), " ", r.Header.Get("Range"))
		}
	}))
	defer mirror.Close()
	var logged strings.Builder
	api := mirror.URL + "/v2/hub"
	handler, err := Handler([]string{api}, log.New(&logged, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[string]string{
		"GET /open?ns=docker.io": "200 /v2/hub/open?ns=docker.io bytes=1-", "GET /token": "200 /v2/hub/token bytes=1-",
		"GET /basic": "403 ", "HEAD /moved": "403 ", "PUT /open": "405 ", "GET /../../token": "404 ", "GET s/open": "404 ",
	} {
		method, path, _ := strings.Cut(asked, " ")
		request, answer := httptest.NewRequest(method, URL(api)+path, nil), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"Bearer hunter2"}, "Cookie": {"hunter2"}, "Range": {"bytes=1-"}}
		handler.ServeHTTP(answer, request)
		if got := fmt.Sprint(answer.Code, " ", answer.Body); !strings.HasPrefix(got, want) || answer.Header().Get("WWW-Authenticate") != "" {
			t.Errorf("%s: got %q with %v, want %q", asked, got, answer.Header(), want)
		}
	}
	if !strings.Contains(logged.String(), "asks for a login") {
		t.Errorf("the log is %q", logged.String())
	}
}

func TestItEndsOnlyWhenIdle(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// The request is there before the server, as it is under systemd.
	connection, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	fmt.Fprint(connection, "GET / HTTP/1.0\r\n\r\n")
	const period = 500 * time.Millisecond
	slow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { time.Sleep(6 * period); fmt.Fprint(w, "whole") })
	if err := Serve(t.Context(), listener, slow, period); err != nil {
		t.Fatal(err)
	}
	if answer, _ := io.ReadAll(connection); !strings.HasSuffix(string(answer), "whole") {
		t.Errorf("the answer is %q", answer)
	}
}

func FuzzTokenURL(f *testing.F) {
	f.Add(`bearer realm="https://auth.test/token?x=1",service="a",scope="b c"`)
	f.Add(`Bearer realm="file:///etc/passwd"`)
	f.Fuzz(func(t *testing.T, challenge string) {
		if u, err := url.Parse(tokenURL([]string{challenge})); err == nil && u.String() != "" && u.Scheme != "http" && u.Scheme != "https" {
			t.Errorf("it would ask %s", u)
		}
	})
}
