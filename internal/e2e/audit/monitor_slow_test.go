//go:build ops

package audit_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// An audited installation takes tokens of its own key server, and ada is its auditor.
type audited struct {
	t    *testing.T
	keys *testbed.KeyServer
	env  testbed.Env
	key  string
}

func newAudited(t *testing.T, settings db.Settings) *audited {
	a := &audited{t: t, keys: testbed.StartKeyServer(t)}
	a.env = testbed.EnvFor(settings).With(a.keys.Env()).With(testbed.Env{"GATEHOUSE_AUDITORS": "ada"})
	a.key = strings.TrimSpace(run(t, seed(t, settings), 0, "", "key"))
	return a
}

// auditor returns all that ada has, beside the key.
func (a *audited) auditor(address string) testbed.Env {
	return testbed.Env{
		"GATEHOUSE_URL": address, "GATEHOUSE_TOKEN": a.keys.Key.Token(a.t, "ada"), "GATEHOUSE_DATA_DIR": a.t.TempDir(),
	}
}

// addEvent has a customer refused, and returns the request's id.
func (a *audited) addEvent(g *testbed.Gatehouse) string {
	reply := g.As(a.keys.Key.Token(a.t, "alice")).Call(a.t, "AuditService/GetChainHead", "{}")
	return reply.Expect(a.t, "permission_denied").RequestID()
}

func once(t *testing.T, auditor testbed.Env, key string, status int, text string, flags ...string) string {
	t.Helper()
	flags = append([]string{"monitor", "--once", "--key", key, "--patience", testbed.Patience.String()}, flags...)
	return run(t, auditor, status, text, flags...)
}

func TestAMonitorFollowsReplicasThroughRestartsAPruningAndARotation(t *testing.T) {
	t.Parallel()
	settings := testbed.PostgreSQL(t)
	a, database := newAudited(t, settings), testbed.Open(t, settings)
	var replicas [2]atomic.Pointer[testbed.Gatehouse]
	var calls atomic.Int64
	replicas[0].Store(testbed.Serve(t, a.env))
	replicas[1].Store(testbed.Serve(t, a.env))
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(replicas[calls.Add(1)%2].Load().URL)
		r.SetURL(target)
	}})
	t.Cleanup(balancer.Close)
	auditor := a.auditor(balancer.URL).With(testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "10d"})
	monitor := testbed.Spawn(t, testbed.Command(t, auditor, "audit", "monitor", "--key", a.key))
	awaitEvent := func(replica int) {
		id := a.addEvent(replicas[replica].Load())
		testbed.Eventually(t, "the monitor to print an event", func() bool {
			return monitor.Stdout.Contains(id) || monitor.Exited()
		})
	}
	awaitEvent(0)
	early := testbed.Events(t, database)[:2]

	replicas[0].Load().Stop(syscall.SIGKILL)
	awaitEvent(1)
	replicas[0].Store(testbed.Serve(t, a.env.With(testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "10d"})))
	testbed.Eventually(t, "pruning", func() bool { return count(t, database, "audit_events WHERE seq < 3") == 0 })
	run(t, a.env, 0, "The old key vouches for it", "rotate-key")
	awaitEvent(0)
	awaitEvent(1)
	newKey := strings.TrimSpace(run(t, a.env, 0, "", "key"))
	testbed.Eventually(t, "a replica to show the new key", func() bool {
		return replicas[1].Load().As("").MustCall(t, "CatalogService/GetServerInfo", "{}").Get("logKey") == newKey
	})
	if status := monitor.Stop(syscall.SIGTERM); status != 0 || newKey == a.key {
		t.Fatalf("the monitor ended with %d: %s", status, monitor.Stderr.String())
	}

	lines := monitor.Stdout.String() + once(t, auditor, a.key, 0, "after 2 that were pruned")
	var printed []audit.Event
	for line := range strings.Lines(lines) {
		printed = append(printed, audit.Event{})
		testbed.Check(t, json.Unmarshal([]byte(line), &printed[len(printed)-1]))
	}
	if want := slices.Concat(early, testbed.Events(t, database)); !slices.Equal(printed, want[:len(printed)]) {
		t.Errorf("it printed %s", lines)
	}
	if !strings.Contains(lines, `"actor":"ada"`) || !strings.Contains(lines, `"action":"audit_rotate_key"`) {
		t.Errorf("the auditor's reads or the rotation have no event: %s", lines)
	}
}

func TestTheManualsThreeCommandsCheckTheTrailAndThenFollowIt(t *testing.T) {
	t.Parallel()
	a := newAudited(t, testbed.SQLite(t))
	g := testbed.Serve(t, a.env)
	before := a.addEvent(g)
	shell := testbed.Command(t, testbed.Env{
		"token": a.keys.Key.Token(t, "ada"), "PATH": filepath.Dir(testbed.Binary(t)),
	})
	testbed.Check(t, os.WriteFile(filepath.Join(shell.Dir, "key.txt"), []byte(a.key+"\n"), 0o600))
	steps := strings.Replace(testbed.CodeBlocks(t, "reference/audit.md", "sh")[0], "https://api.example", g.URL, 1)
	// The last command takes the shell's place, so that a signal reaches it.
	last := strings.LastIndex(steps, "\ngatehouse ") + 1
	shell.Path, shell.Args = "/bin/sh", []string{"sh", "-euc", steps[:last] + "exec " + steps[last:]}
	auditor := testbed.Spawn(t, shell)
	testbed.Eventually(t, "the first check", func() bool {
		return auditor.Stderr.Contains("The chain is intact.") || auditor.Exited()
	})

	after := a.addEvent(g)
	var events []byte
	testbed.Eventually(t, "the new event", func() bool {
		events, _ = os.ReadFile(filepath.Join(shell.Dir, "events.jsonl"))
		return strings.Contains(string(events), after) || auditor.Exited()
	})
	status := auditor.Stop(syscall.SIGINT)
	if status != 0 || strings.Count(string(events), before) != 1 || strings.Count(string(events), after) != 1 {
		t.Errorf("the monitor ended with %d, and kept:\n%s", status, events)
	}
}

func TestOnlyEvidenceOfTamperingEndsAMonitorWithOne(t *testing.T) {
	t.Parallel()
	settings := testbed.SQLite(t)
	a := newAudited(t, settings)
	g := testbed.Serve(t, a.env)
	auditor := a.auditor(g.URL)
	token := func(text string) testbed.Env { return auditor.With(testbed.Env{"GATEHOUSE_TOKEN": text}) }
	expired := a.keys.Key.Token(t, "ada", jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()})
	otherKey := strings.TrimSpace(run(t, seed(t, testbed.SQLite(t)), 0, "", "key"))
	notGatehouse := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(notGatehouse.Close)

	once(t, auditor, otherKey, 2, "the key is not this server's")
	once(t, auditor, a.key, 0, "The chain is intact.")
	once(t, token(expired), a.key, 2, "GATEHOUSE_TOKEN is missing, wrong or expired")
	once(t, token(a.keys.Key.Token(t, "alice")), a.key, 2, "must be an auditor's")
	once(t, auditor.With(testbed.Env{"GATEHOUSE_URL": notGatehouse.URL}), a.key, 2, "no Gatehouse answers")
	notGatehouse.Close()
	once(t, auditor.With(testbed.Env{"GATEHOUSE_URL": notGatehouse.URL}), a.key, 2, "no Gatehouse answers", "--patience=1ms")
	damaged := t.TempDir()
	testbed.Check(t, os.WriteFile(filepath.Join(damaged, "monitor-position.json"), []byte("\x00\x00"), 0o600))
	once(t, auditor, a.key, 2, "the data folder is damaged", "--data-dir", damaged)

	execute(t, testbed.Open(t, settings), "UPDATE audit_events SET actor = 'bob' WHERE seq = 2")
	once(t, auditor, a.key, 1, "ALTERED: Events are not as they were written.")
	once(t, auditor, a.key, 0, `events: 2, "a mistaken UPDATE"`, "--accept", "a mistaken UPDATE")
}

func TestAfterALeakTheOldKeyAndAnOldDumpProveNothing(t *testing.T) {
	t.Parallel()
	settings, stolen := testbed.SQLite(t), t.TempDir()
	a := newAudited(t, settings)
	testbed.Check(t, os.CopyFS(stolen, os.DirFS(settings.DataDir)))
	thief := a.env.With(testbed.Env{"GATEHOUSE_DATA_DIR": stolen})
	g, impostor := testbed.Serve(t, a.env), testbed.Serve(t, thief)
	auditor := a.auditor(g.URL)
	once(t, auditor, a.key, 0, "intact")

	key := testbed.Reply{Body: run(t, a.env, 0, "", "rotate-key", "--leaked", "--json")}.Get("key")
	once(t, auditor, a.key, 1, "key_changed")
	once(t, auditor, key, 0, `"leaked":"true"`)
	run(t, nil, 0, "none is missing", "verify", "--key", key, "--file", write(t, run(t, a.env, 0, "", "export", "--proofs")))

	run(t, thief, 0, "", "rotate-key") // the old key can vouch for one of the thief's
	run(t, nil, 1, "bad_proof", "verify", "--key", key, "--file", write(t, run(t, thief, 0, "", "export", "--proofs")))
	run(t, thief, 1, "key_changed", "verify", "--key", key)
	printed := once(t, a.auditor(impostor.URL), key, 2, "the key is not this server's") +
		once(t, auditor, key, 1, "key_changed", "--url", impostor.URL)
	if printed != "" {
		t.Errorf("the monitor printed the impostor's events: %s", printed)
	}
}
