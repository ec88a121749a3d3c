package audit_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/audit"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

func write(t *testing.T, content string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	testbed.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// run runs `gatehouse audit …`, and wants that status, and that text somewhere in its output.
func run(t *testing.T, env testbed.Env, status int, text string, args ...string) (stdout string) {
	t.Helper()
	outcome := testbed.Run(t, env, append([]string{"audit"}, args...)...)
	if outcome.Status != status || !strings.Contains(outcome.Stdout+outcome.Stderr, text) {
		t.Fatalf("audit %q: %+v, want status %d and %q", args, outcome, status, text)
	}
	return outcome.Stdout
}

// seed imports events of 40, 20 and 1 days ago. The import's own event is the fourth.
func seed(t *testing.T, settings db.Settings) testbed.Env {
	var dump strings.Builder
	for _, days := range []int{20, 1, 40} {
		fmt.Fprintf(&dump, `{"id": %d, "time": %q, "actor": "alice", "result": "denied"}`+"\n", days,
			time.Now().AddDate(0, 0, -days).Format(time.RFC3339))
	}
	env := testbed.EnvFor(settings)
	if stdout := run(t, env, 0, `"late":true`, "import", "--json",
		write(t, dump.String())); stdout != `{"imported":3,"unproven":3,"present":0,"expired":0,"otherLines":0}`+"\n" {
		t.Errorf("import printed %s", stdout)
	}
	return env
}

func TestAnAuditorsRound(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		env, database := seed(t, settings), testbed.Open(t, settings)
		head := testbed.Events(t, database)[3].Hash
		run(t, env, 0, fmt.Sprintf(`{"events":4,"seq":4,"hash":"%s","verifiedAt":"`, head), "verify", "--json")
		run(t, env, 0, fmt.Sprintf("Events:    4\nHead:      4 %s\nEvidence:  1 heads and log lines\n", head), "verify")
		run(t, env, 2, "line 2: ", "import", write(t, "\nnonsense"))

		export := run(t, env, 0, "", "export")
		run(t, nil, 0, head.String(), "verify", "--file", write(t, export))
		run(t, nil, 1, "event 1: changed", "verify", "--file", write(t, strings.Replace(export, "alice", "bob", 1)))
		since := time.Now().AddDate(0, 0, -30).Format(time.DateOnly)
		if some := run(t, env, 0, "", "export", "--actor=alice", "--issuer=", "--result=denied", "--since", since); strings.Count(some, "\n") != 2 {
			t.Errorf("a filtered export is %s", some)
		}

		execute(t, database, "UPDATE audit_events SET actor = 'bob' WHERE seq = 2")
		run(t, env, 1, `"problems":[{"kind":"changed","seq":2,`, "verify", "--json")
		run(t, env, 2, "--reason", "accept")
		run(t, env, 0, "event 2: changed", "accept", "--reason", "a mistaken UPDATE")
		run(t, env, 0, "a mistaken UPDATE", "verify")
	})
}

func TestTheServicePrunesAsItStarts(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		env, database := seed(t, settings), testbed.Open(t, settings)
		run(t, env, 0, "", "verify")
		g, _ := testbed.Start(t, settings, testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "10d"})
		testbed.Eventually(t, "pruning", func() bool { return count(t, database, "audit_events WHERE seq < 3") == 0 })
		g.Stop(syscall.SIGTERM)
		run(t, env, 1, "events 1 to 2: removed_early", "verify", "--no-record")
		run(t, env, 0, "after 2 that were pruned", "verify", "--audit-retention", "10d")
		run(t, env, 0, "Retention: 10d", "verify")
		run(t, env.With(testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "a year"}), 2, "GATEHOUSE_AUDIT_RETENTION", "verify")
	})
}

func TestAStartWithoutTheSettingKeepsTheRetentionOnRecord(t *testing.T) {
	t.Parallel()
	settings := testbed.SQLite(t)
	env, database := testbed.EnvFor(settings), testbed.Open(t, settings)
	g, _ := testbed.Start(t, settings, testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "0"})
	g.Stop(syscall.SIGTERM)
	run(t, env, 0, "Events imported: 1.", "import", write(t, `{"id":"old","time":"2001-01-01T00:00:00Z","result":"success"}`))
	g, _ = testbed.Start(t, settings, nil)
	g.Stop(syscall.SIGTERM)
	if count(t, database, "audit_retention WHERE retention = '0'") != 1 ||
		count(t, database, "audit_events WHERE action = 'audit_retention' OR id = 'old'") != 2 {
		t.Error("the retention on record, or the old event, is gone")
	}
	run(t, env, 0, "Nothing will be pruned", "hold", "--reason", "case 7")
	run(t, env, 0, "The hold has ended", "release")
	run(t, env, 0, "Signed:    through 6", "verify") // the second start had another callback
}

func TestAnImportDuringAHoldLeavesNothingOut(t *testing.T) {
	t.Parallel()
	env := seed(t, testbed.SQLite(t))
	run(t, env, 0, "", "hold", "--reason", "case 7")
	run(t, env, 0, "Events imported: 1.", "import", write(t, `{"id":"old","time":"2001-01-01T00:00:00Z","result":"success"}`))
}

func TestAnErasuresReceiptFollowsTheRetentionOnRecordAndAHold(t *testing.T) {
	t.Parallel()
	settings := testbed.SQLite(t)
	g, _ := testbed.Start(t, settings, testbed.Env{"GATEHOUSE_AUDIT_RETENTION": "10d"})
	g.Stop(syscall.SIGTERM)
	g, _ = testbed.Start(t, settings, nil)
	keptFor := func() time.Duration {
		receipt := g.As(testbed.Admin).Call(t, "PeopleService/EraseSubject", `{"subject": "zoe"}`).Expect(t, "ok")
		erasedAt, err := time.Parse(time.RFC3339, receipt.Get("erasedAt"))
		testbed.Check(t, err)
		if until, err := time.Parse(time.RFC3339, receipt.Get("kept.0.until")); err == nil {
			return until.Sub(erasedAt)
		}
		return 0
	}
	if got := keptFor(); got != 10*24*time.Hour {
		t.Errorf("events are said to stay for %s", got)
	}
	run(t, testbed.EnvFor(settings), 0, "", "hold", "--reason", "case 7")
	if got := keptFor(); got != 0 {
		t.Errorf("during a hold, events are said to go after %s", got)
	}
}

func TestACustomersEvidenceNeedsOnlyTheKey(t *testing.T) {
	t.Parallel()
	testbed.EachDatabase(t, func(t *testing.T, settings db.Settings) {
		g, _ := testbed.Start(t, settings, nil)
		env, key := testbed.EnvFor(settings), g.As("alice").MustCall(t, "CatalogService/GetServerInfo", "{}").Get("logKey")
		run(t, env, 0, key, "key")
		for _, customer := range []string{"alice", "bob", "alice"} {
			submit(t, g.As(customer))
		}
		evidence := run(t, env, 0, `"address_hash"`, "export", "--proofs", "--owner", "alice", "--action", "submit_deployment")
		if strings.Contains(evidence, `"address"`) {
			t.Errorf("an owner is shown the addresses of actors: %s", evidence)
		}
		check := func(status int, want, evidence string) {
			t.Helper()
			run(t, nil, status, want, "verify", "--file", write(t, evidence), "--key", write(t, "\ufeff"+key+"\r\n"))
		}
		check(0, "Events:    2", evidence)
		var first struct{ Seq int } // 2, if its build's end was chained before it
		testbed.Check(t, json.NewDecoder(strings.NewReader(evidence)).Decode(&first))
		check(1, fmt.Sprintf("event %d: changed", first.Seq), strings.Replace(evidence, "alice", "bob", 1))
		check(1, fmt.Sprintf("event %d: bad_proof", first.Seq), strings.Replace(evidence, "index ", "index x", 1))
		check(1, "inserted", evidence+evidence)
		check(1, "has no proof", run(t, env, 0, "", "export"))
		run(t, nil, 2, "line 1: it has a proof: give --key", "verify", "--file", write(t, evidence))
	})
}

func TestPublishedHeadsOutliveTheFleet(t *testing.T) {
	t.Parallel()
	settings, sink := testbed.PostgreSQL(t), write(t, "")
	owner, database := seed(t, settings), testbed.Open(t, settings)

	address, err := url.Parse(settings.DatabaseURL)
	testbed.Check(t, err)
	role := "reader_of_" + address.Path[1:]
	execute(t, database, "CREATE ROLE "+role+" LOGIN; GRANT SELECT ON audit_events, audit_head, audit_anchor, audit_pending, audit_spans, "+
		"audit_trees, audit_tiles, audit_pruned, audit_start TO "+role)
	address.User = url.User(role)
	elsewhere := func() testbed.Env {
		return testbed.Env{"GATEHOUSE_DATABASE_URL_FILE": write(t, address.String()), "GATEHOUSE_DATA_DIR": t.TempDir()}
	}
	env := elsewhere().With(testbed.Env{"GATEHOUSE_AUDIT_SINK": `test -z "$GATEHOUSE_DATABASE_URL_FILE" && cat >> ` + sink, "GATEHOUSE_DATA_DIR": settings.DataDir})

	run(t, elsewhere(), 2, "GATEHOUSE_AUDIT_SINK", "publish-head")
	run(t, env, 2, "exit status 3", "publish-head", "--command", "exit 3")
	run(t, env, 2, "took longer", "publish-head", "--command", "sleep 600 | cat", "--timeout", "10ms")
	printed := run(t, env, 0, "", "publish-head", "--json")

	execute(t, database, "DELETE FROM audit_events WHERE seq = 4")
	third := testbed.Events(t, database)[2] // a backup has the MAC of its head too
	mac := testbed.AuditKeys(t, database, settings).HeadMAC(audit.Head{Seq: 3, Time: third.Time, Hash: third.Hash})
	execute(t, database, "UPDATE audit_head SET mac = '"+mac+"'")
	execute(t, database, "UPDATE audit_head SET (seq, time, hash) = (SELECT seq, time, hash FROM audit_events WHERE seq = 3)")
	run(t, elsewhere(), 1, "the tree: bad_checkpoint", "verify")
	run(t, elsewhere(), 1, "event 4: witness_gone", "verify", "--heads", sink)
	printed += run(t, env, 1, "witness_gone", "publish-head", "--json")
	if published, err := os.ReadFile(sink); err != nil || string(published) != printed {
		t.Errorf("the sink has %s, want %s", published, printed)
	}

	run(t, owner, 0, "", "accept", "--reason", "a restored backup")
	run(t, elsewhere(), 1, "event 4: witness_differs", "verify", "--heads", sink)
	run(t, env, 0, "", "publish-head")
	auditor := elsewhere()
	run(t, auditor, 1, "events 4: a restored backup", "verify", "--heads", sink)
	run(t, auditor, 0, `events: 4, "they told me"`, "verify", "--heads", sink, "--accept", "they told me")
	run(t, auditor, 0, "intact", "verify", "--heads", sink)
}

func TestVerifySaysWhenItCannotRunOrRecord(t *testing.T) {
	t.Parallel()
	nowhere := testbed.Env{"GATEHOUSE_DATA_DIR": filepath.Join(t.TempDir(), "mistyped")}
	run(t, nowhere, 2, "there is no database", "verify")
	run(t, nowhere, 2, "there is no database", "accept", "--reason", "none")

	env := seed(t, testbed.SQLite(t))
	run(t, env, 2, "no such file", "verify", "--heads", "missing")
	run(t, env, 2, "vouch for nothing", "verify", "--heads", write(t, ""))
	run(t, env, 2, "vouch for nothing", "verify", "--log", write(t, ""))
	run(t, env, 2, "--key: ", "verify", "--key", "")
	run(t, env, 2, "file: the key is damaged", "verify", "--key", write(t, "gatehouse+00"))
	run(t, env, 2, "file: line 2: ", "verify", "--policy", write(t, "# ours\nwitness w1 damaged\nquorum w1"))
	run(t, env, 0, "audit lines that can't be read", "verify", "--no-record", "--log",
		write(t, `{"msg":"audit","seq":1,"id":"torn`+"\n"+`{"msg":"audit"}`))
	// Not even root can make a file behind a link to a folder that isn't there.
	env["GATEHOUSE_AUDIT_HEADS_FILE"] = filepath.Join(t.TempDir(), "heads")
	testbed.Check(t, os.Symlink("missing/heads", env["GATEHOUSE_AUDIT_HEADS_FILE"]))
	run(t, env, 2, "could not be recorded", "verify")
	run(t, env, 2, `"problems":[]`, "publish-head", "--command", "cat")
	run(t, env, 2, "no such file", "accept", "--reason", "none")
	run(t, env, 0, "Events:    4", "verify", "--no-record")
}

func TestExportRefusesAnEmptyFilterAndJoinsRepeatedOnes(t *testing.T) {
	t.Parallel()
	env, dump := testbed.EnvFor(testbed.EmptySQLite(t)), ""
	for _, name := range []string{"a", "b", "c,d"} {
		dump += fmt.Sprintf(`{"id":%q,"time":%q,"actor":%[1]q,"deployment":%[1]q,"result":"success"}`+"\n", name,
			time.Now().Format(time.RFC3339))
	}
	run(t, env, 0, "", "import", write(t, dump))
	for _, flag := range []string{
		"--actor", "--deployment", "--action", "--result", "--since", "--owner", "--kind",
		"--resource",
	} {
		run(t, env, 2, flag, "export", flag, "")
		run(t, env, 2, flag, "export", flag+"= ")
	}
	run(t, env, 2, "only once", "export", "--since", "2020-01-01", "--since", "2021-01-01")
	for _, flags := range [][]string{
		{"--deployment", "A", "--deployment", "b"},
		{"--actor", "a", "--actor", "c,d"},
		{"--deployment", "a", "--resource", "b"},
	} {
		if export := run(t, env, 0, `"id":"a"`, append([]string{"export"}, flags...)...); strings.Count(export, "\n") != 2 {
			t.Errorf("%q exports %s", flags, export)
		}
	}
	run(t, env, 0, "\ufeffseq,time,id,actor", "export", "--format", "csv")
}

func TestAnImportOfOnlyExpiredEventsFails(t *testing.T) {
	t.Parallel()
	old := write(t, `{"id": 1, "time": "2001-01-01T00:00:00Z", "result": "success"}`)
	run(t, testbed.EnvFor(testbed.EmptySQLite(t)), 1, "older than the retention of 365d", "import", old)
}

func TestCommandsNameTheirOperatorAndRaiseNoAlarmThroughARotation(t *testing.T) {
	t.Parallel()
	settings := testbed.PostgreSQL(t)
	env, database := testbed.EnvFor(settings), testbed.Open(t, settings)
	dump := func(id string) string {
		return write(t, fmt.Sprintf(`{"id": %q, "time": %q, "result": "success"}`, id, time.Now().Format(time.RFC3339)))
	}
	run(t, env.With(testbed.Env{"GATEHOUSE_SECRET_KEYS": ""}), 2, "GATEHOUSE_SECRET_KEYS", "import", dump("keyless"))
	run(t, env.With(testbed.Env{"SUDO_USER": "sam"}), 0, "", "import", dump("first"), "--operator", "olga")

	const newKey = "YW5vdGhlciBrZXkgb2YgdGhlIHRlc3RzOiAzMiBiLi4="
	testbed.MustRun(t, env.With(testbed.Env{
		"SUDO_USER":             "sam",
		"GATEHOUSE_SECRET_KEYS": newKey + "," + env["GATEHOUSE_SECRET_KEYS"],
	}), "keys", "reseal")
	env["GATEHOUSE_SECRET_KEYS"] = newKey
	run(t, env, 0, "", "import", dump("second"))
	g, _ := testbed.Start(t, settings, env)
	submit(t, g.As("alice"))
	g.Stop(syscall.SIGTERM)

	me, err := user.Current()
	testbed.Check(t, err)
	var got []string
	for _, e := range testbed.Events(t, database) {
		if e.Issuer == audit.OperatorIssuer && e.Action != "" || e.Action == audit.ActionAlarm {
			got = append(got, fmt.Sprint(e.Actor, " ", e.Action, " ", e.Details.Get("events"), e.Details.Get("resealed") != ""))
		}
	}
	if want := []string{
		"olga audit_import 1false", "sam keys_reseal true",
		me.Username + " audit_import 1false",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	run(t, env, 0, "", "verify")
}
