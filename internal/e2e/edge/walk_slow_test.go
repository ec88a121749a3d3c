//go:build ops

package edge

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

func TestEveryProcedureTracedOnPostgreSQL(t *testing.T) {
	t.Parallel()
	for _, method := range testbed.Contract() {
		t.Run(string(method.Name()), func(t *testing.T) {
			t.Parallel()
			spans := new(testbed.Output)
			walkThrough(t, method, testbed.PostgreSQL(t), testbed.Env{"OTEL_EXPORTER_OTLP_ENDPOINT": collect(t, spans)})
			holdsNoMarker(t, "the spans", spans.String())
			equal(t, "whether the procedure has a span", spans.Contains(string(method.Name())), true)
		})
	}
}

// collect starts a server that keeps the bodies that it is sent, and returns its URL.
func collect(t *testing.T, into io.Writer) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // whole, so that no marker is split
		_, _ = into.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
