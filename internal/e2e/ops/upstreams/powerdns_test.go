//go:build ops

package upstreams_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

const (
	masterKey = "the-key-of-powerdns"
	zones     = "/apis/dns/api/v1/servers/localhost/zones"
)

// startPowerDNS returns the address of its API.
func startPowerDNS(t *testing.T) string {
	t.Helper()
	program, folder, api := testbed.Tool(t, "pdns_server"), t.TempDir(), testbed.FreeAddress(t)
	database := filepath.Join(folder, "zones.db")
	const schema = "/usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql"
	testbed.Check(t, exec.Command(testbed.Tool(t, "sqlite3"), database, ".read "+schema).Run())
	_, port, _ := net.SplitHostPort(api)
	// Its DNS port needs UDP too, which FreeAddress holds on 127.0.0.1. The folder's name is too long for a socket.
	cmd := exec.Command(program, "--no-config", "--guardian=no", "--daemon=no", "--disable-syslog", "--socket-dir=.",
		"--launch=gsqlite3", "--gsqlite3-database="+database, "--gsqlite3-dnssec", "--security-poll-suffix=",
		"--local-address="+strings.Replace(testbed.FreeAddress(t), ".1:", ".2:", 1),
		"--api=yes", "--api-key="+masterKey, "--webserver-address=127.0.0.1", "--webserver-port="+port)
	cmd.Dir = folder
	process := testbed.Spawn(t, cmd)
	testbed.Eventually(t, "PowerDNS", func() bool {
		_, err := testbed.Caller{URL: "http://" + api}.Send(http.MethodGet, "/api", nil)
		return err == nil || process.Exited()
	})
	return api
}

// startManualsCallback runs the callback of the page on authorization, with the part from the page on guarded APIs.
func startManualsCallback(t *testing.T) (testbed.Env, testbed.SigningKey) {
	t.Helper()
	const asked = "	user := &pb.Identity{"
	source := strings.Replace(testbed.CodeBlocks(t, "reference/authorization.md", "go")[0], asked,
		"if question.GetScope().GetApi() == `dns` { return decideOnDNS(subject, staff, question), nil }\n"+asked, 1)
	program := filepath.Join(t.TempDir(), "callback")
	source += testbed.CodeBlocks(t, "reference/guarded-apis.md", "go")[0]
	testbed.Check(t, os.WriteFile(program+".go", []byte(source), 0o600))
	if output, err := exec.Command("go", "build", "-o", program, program+".go").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	secret, address, cmd := strings.Repeat("k", 32), testbed.FreeAddress(t), exec.Command(program)
	cmd.Env = []string{"PANEL_TOKEN_KEY=" + secret, "GATEHOUSE_CALLBACK_SECRET=shared", "PANEL_LISTEN=" + address}
	testbed.Spawn(t, cmd)
	testbed.Eventually(t, "the callback", func() bool {
		_, err := testbed.Caller{URL: "http://" + address}.Send(http.MethodGet, "/", nil)
		return err == nil
	})
	return testbed.Env{
		"GATEHOUSE_CALLBACK_URL": "http://" + address + "/callback", "GATEHOUSE_CALLBACK_SECRET": "shared",
		"GATEHOUSE_CALLBACK_TIMEOUT": "30s",
	}, testbed.SigningKey{Method: jwt.SigningMethodHS256, Private: []byte(secret)}
}

// page has Alice edit her zone and Bob's, and reports all that it could read of each answer.
const page = `<!doctype html><script type="module">
const report = [];
for (const zone of ["alice.example.", "bob.example."]) {
  const rrsets = [{name: "web." + zone, type: "A", ttl: 60, changetype: "REPLACE", records: [{content: "192.0.2.7"}]}];
  for (const init of [{method: "PATCH", body: JSON.stringify({rrsets})}, {}]) {
    const headers = {Authorization: "Bearer %s", "Content-Type": "application/json"};
    const answer = await fetch("%s/" + zone, {...init, headers}).catch((error) => Response.json(String(error)));
    report.push(answer.status + " " + [...answer.headers].join() + (await answer.text()).trim());
  }
}
await fetch("/report", {method: "POST", body: report.join("\n")});
</script>`

func TestTheShippedFileMakesPowerDNSSafeForCustomers(t *testing.T) {
	t.Parallel()
	shipped, err := os.ReadFile(testbed.Root("deploy/apis/dns.yaml"))
	testbed.Check(t, err)
	file := strings.Replace(string(shipped), "127.0.0.1:8053", startPowerDNS(t), 1)
	callback, key := startManualsCallback(t)
	pages := http.NewServeMux()
	panel := httptest.NewServer(pages)
	t.Cleanup(panel.Close)
	settings := testbed.SQLite(t)
	server := testbed.Serve(t, testbed.EnvFor(settings).With(callback).
		With(testbed.APIs(t, map[string]string{"dns.yaml": file})).
		With(testbed.Env{"PDNS_API_KEY": masterKey, "GATEHOUSE_ALLOWED_ORIGINS": panel.URL}))
	follow := func(step int) string {
		shell := testbed.Command(t, server.Env.With(testbed.Env{
			"GATEHOUSE_URL": server.URL, "GATEHOUSE_TOKEN": key.Token(t, "alice"),
			"PATH": filepath.Dir(testbed.Binary(t)) + ":" + os.Getenv("PATH"),
		}))
		shell.Path, shell.Args = "/bin/sh", []string{"sh", "-ec", testbed.CodeBlocks(t, "reference/guarded-apis.md", "sh")[step]}
		printed, err := shell.CombinedOutput()
		if err != nil {
			t.Fatalf("%v, after:\n%s", err, printed)
		}
		return string(printed)
	}
	if printed := follow(0); !strings.Contains(printed, "dns.edit_records") {
		t.Errorf("the manual's calls print %s", printed)
	}

	staff := jwt.MapClaims{"staff": true}
	const create = `{"name": "bob.example.", "kind": "Native", "nameservers": ["ns1.example.net."]%s}`
	for _, c := range []struct {
		subject            string
		claims             jwt.MapClaims
		method, path, body string
		status             int
	}{
		{"alice", nil, "POST", "", fmt.Sprintf(create, ""), 403},
		{"bob", nil, "POST", "", fmt.Sprintf(create, `, "master_tsig_key_ids": ["alices"]`), 400},
		{"bob", nil, "POST", "", fmt.Sprintf(create, `, "dnssec": true`), 201},
		{"bob", nil, "GET", "/bob.example./cryptokeys", "", 200},
		{"bob", nil, "GET", "/bob.example./export", "", 200},
		{"bob", nil, "PUT", "/bob.example.", `{"account": "alice"}`, 403},
		{"bob", nil, "DELETE", "/alice.example.", "", 403},
		{"bob", nil, "DELETE", "/=61lice.example", "", 403},
		{"bob", nil, "PATCH", "/bob.example.", `{"rrsets": [{"name": "www.alice.example.", "type": "A",
			"ttl": 1, "changetype": "REPLACE", "records": [{"content": "192.0.2.66"}]}]}`, 422},
		{"bob", nil, "GET", "", "", 403},
		{"olivia", staff, "GET", "", "", 200},
	} {
		reply, err := server.As(key.Token(t, c.subject, c.claims)).Send(c.method, zones+c.path, strings.NewReader(c.body))
		if err != nil || reply.Status != c.status || strings.Contains(reply.Body, "privatekey") {
			t.Errorf("%+v: got %+v, %v", c, reply, err)
		}
	}

	reports := make(chan string, 1)
	pages.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, page, key.Token(t, "alice"), server.URL+zones)
	})
	pages.HandleFunc("POST /report", func(_ http.ResponseWriter, r *http.Request) {
		report, _ := io.ReadAll(r.Body) // a short one fails the comparison
		reports <- string(report)
	})
	profile, err := os.MkdirTemp("", "gatehouse-chromium-") //nolint:usetesting // a helper may write to it to the last
	testbed.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	browser := exec.Command(testbed.Tool(t, "chromium-headless-shell"), "--remote-debugging-port=0", "--disable-gpu",
		"--user-data-dir="+profile, "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", panel.URL)
	if os.Geteuid() == 0 {
		browser.Args = append(browser.Args, "--no-sandbox")
	}
	// Debian's program is a script that passes on no signal, so the browser is ended through its process group.
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	group := testbed.Spawn(t, browser).PID()
	t.Cleanup(func() { _ = syscall.Kill(-group, syscall.SIGKILL) })
	select {
	case report := <-reports:
		want := regexp.MustCompile(`^204 .*x-request-id.*\n200 .*192\.0\.2\.7.*\n403 .*permission_denied.*\n403 `)
		if !want.MatchString(report) || strings.Contains(report, masterKey) {
			t.Errorf("the page reports:\n%s", report)
		}
	case <-time.After(testbed.Patience):
		t.Fatal("the page never reported")
	}

	// Alice has made her zone, and edited it from the shell and from the page.
	testbed.Eventually(t, "the changes to be signed", func() bool {
		exported := testbed.Run(t, server.Env, "audit", "export", "--proofs", "--owner", "alice").Stdout
		return strings.Count(exported, "c2sp.org/tlog-proof") == 3
	})
	if printed := follow(1); !regexp.MustCompile(`(?s)Events: +3\n.*is in the signed trail`).MatchString(printed) {
		t.Errorf("the manual's proof prints %s", printed)
	}
}
