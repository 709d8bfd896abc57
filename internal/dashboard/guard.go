package dashboard

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard lets through those who may look.
func (a *address) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Content-Security-Policy", policy+"; frame-ancestors 'none'")
		switch loopback := a.Addr().IsLoopback(); {
		case loopback && !a.names(r.Host):
			http.Error(w, "this address is on loopback, and answers only as localhost or by its IP address", http.StatusForbidden)
		case !loopback && a.keys.Viewer() == "":
			http.Error(w, "beyond loopback this needs a secret, and the process has none; set BRAID_SECRET", http.StatusForbidden)
		case !loopback && !a.keys.Admits(password(r)):
			h.Set("WWW-Authenticate", `Basic realm="braid", charset="UTF-8"`)
			http.Error(w, "give the cluster's secret as the password, with any user name, or as a bearer token", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// names reports whether a Host header means this machine. Any other comes of a web page that has pointed its own name here.
func (a *address) names(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost") || strings.EqualFold(host, a.host)
}

func password(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}
