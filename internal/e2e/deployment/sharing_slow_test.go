//go:build ops

package deployment_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

// newSharingBed has one lane and delayed commits, so that work which arrives together shares a transaction.
// lose, unless nil, is as for a Proxy.
func newSharingBed(t *testing.T, env testbed.Env, delay time.Duration, lose func(answer bool, data []byte) bool) *bed {
	settings := testbed.PostgreSQL(t)
	proxy := testbed.StartProxy(t, settings)
	b := newBed(t, proxy.Settings, env.With(testbed.Env{"GATEHOUSE_DATABASE_POOL_SIZE": "7"}))
	b.db = testbed.Open(t, settings)
	proxy.Lose(func(answer bool, data []byte) bool {
		if !answer && bytes.Contains(data, []byte("commit\x00")) {
			time.Sleep(delay)
		}
		return lose != nil && lose(answer, data)
	})
	return b
}

// shareATransaction reports whether one transaction has last written several of these rows.
func (b *bed) shareATransaction(rows string, args ...any) bool {
	return b.count("(SELECT 1 FROM "+rows+" GROUP BY xmin::text HAVING count(*) > 1) shared", args...) > 0
}

// sharingCalls are the calls that share transactions. A body takes a deployment's id, a key, and an expected revision.
var sharingCalls = []struct{ procedure, action, body string }{
	{
		"SubmitDeployment", "submit_deployment",
		`{"name": "app", "module": "app", "idempotencyKey": "%[1]s%[2]s", "expectedRevision": %[3]d}`,
	},
	{
		"SubmitDeployment", "submit_deployment",
		`{"deploymentId": %q, "name": "app", "module": "app", "idempotencyKey": %q, "expectedRevision": %d}`,
	},
	{
		"DeploymentAction", "deployment_backup",
		`{"deploymentId": %q, "action": "backup", "idempotencyKey": %q, "expectedRevision": %d}`,
	},
	{"UpgradeDeployment", "upgrade_deployment", `{"deploymentId": %[1]q, "expectedRevision": %[3]d}`},
	{"RollbackDeployment", "rollback_deployment", `{"deploymentId": %[1]q, "revision": 1, "expectedRevision": %[3]d}`},
	{"UpdateDeployment", "update_deployment", `{"deploymentId": %q, "name": %q, "expectedRevision": %d}`},
}

func TestACallThatSharesATransactionHasItsOwnResultAndEvent(t *testing.T) {
	t.Parallel()
	b := newSharingBed(t, withoutBuilds, 20*time.Millisecond, nil)
	const ordinary, stale, failing, hangingUp, callers = 8, 8, 9, 10, 11
	user := func(i int) *bed { return b.as(fmt.Sprint("user", i)) }
	first := race(callers, func(i int) testbed.Reply { return user(i).submit("", "{}") })
	b.exec(fmt.Sprintf("ALTER TABLE deployments ADD CHECK (owner_subject <> 'user%d') NOT VALID", failing))

	for number, c := range sharingCalls {
		procedure, keyed := "DeploymentService/"+c.procedure, strings.Contains(c.body, "idempotencyKey")
		// The database's refusal rolls all back, and so may a repeat. Each has a round, and then sharing must show.
		for round, shared := 0, false; round < 3 || !shared; round++ {
			if round == 10 {
				t.Fatalf("no %s shared a transaction", c.procedure)
			}
			body := func(i int) string {
				expected := map[int]int{stale: 999}[i]
				return fmt.Sprintf(c.body, first[i].Get("deployment.id"), fmt.Sprint("key", number, round, i), expected)
			}
			var repeat testbed.Reply
			var others sync.WaitGroup
			others.Go(func() { user(hangingUp).hangUp(procedure, body(hangingUp)) })
			repeats := keyed && round == 1
			if repeats {
				others.Go(func() { repeat = user(0).Call(t, procedure, "%s", body(0)) })
			}
			count := failing
			if round == 0 {
				count++
			}
			replies := race(count, func(i int) testbed.Reply { return user(i).Call(t, procedure, "%s", body(i)) })
			others.Wait()

			var changed []string
			for i, reply := range replies[:ordinary] {
				if reply.Expect(t, "ok"); i == 0 && repeats {
					equal(t, repeat.Expect(t, "ok").Get("build.id"), reply.Get("build.id"))
					testbed.Eventually(t, "the one event of a call and its repeat", func() bool {
						return b.count("audit_events WHERE request_id IN ($1, $2)", reply.RequestID(), repeat.RequestID()) == 1
					})
					continue
				}
				event := testbed.EventsOf(t, b.db, reply, 1)[0]
				equal(t, fmt.Sprint(event.Action, " ", event.Result, " ", event.Actor), fmt.Sprint(c.action, " success user", i))
				equal(t, event.Build, reply.Get("build.id"))
				equal(t, b.count("deployments WHERE id = $1 AND owner_subject = $2 AND (last_build = $3 OR name = $4)",
					event.Resource, event.Actor, event.Build, fmt.Sprint("key", number, round, i)), 1)
				changed = append(changed, event.Resource)
			}
			for i, reply := range replies[stale:] {
				equal(t, b.event(reply.Expect(t, []string{"aborted", "internal"}[i])), c.action+" error")
			}
			shared = shared || b.shareATransaction("deployments WHERE id = ANY($1)", changed)
		}
	}
	testbed.Eventually(t, "an event for each build, and no other", func() bool {
		return b.count("builds") == b.count("audit_events WHERE build <> '' AND result = 'success'")
	})
	equal(t, b.count("builds WHERE owner_subject IN ($1, $2)", fmt.Sprint("user", stale), fmt.Sprint("user", failing)), 2)
}

// hangUp makes a call, and leaves while that is under way.
func (b *bed) hangUp(procedure, body string) {
	ctx, cancel := context.WithTimeout(b.t.Context(), 15*time.Millisecond)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, b.URL+"/gatehouse.v1."+procedure, strings.NewReader(body))
	if response, err := b.With("Content-Type", "application/json").Do(request); err == nil {
		response.Body.Close()
	}
}

func TestEachEventIsTrueWhenASharedCommitGetsLost(t *testing.T) {
	t.Parallel()
	var losesAnswers, losing atomic.Bool
	var commits atomic.Int64
	b := newSharingBed(t, withoutBuilds, 20*time.Millisecond, func(answer bool, data []byte) bool {
		// A shared commit travels by itself, and any other behind the last statements of its transaction.
		isShared := len(data) < 100 && bytes.Contains(data, []byte("commit\x00")) && !answer ||
			len(data) < 30 && bytes.Contains(data, []byte("COMMIT\x00")) && answer
		return losing.Load() && isShared && answer == losesAnswers.Load() && commits.Add(1)%2 == 1
	})
	losing.Store(true)
	for _, result := range []string{"error", "success"} {
		losesAnswers.Store(result == "success")
		for attempt, unconfirmed := 0, 0; unconfirmed < 2; attempt++ {
			if attempt == 20 {
				t.Fatal("no shared commit was lost")
			}
			owner := func(i int) string { return fmt.Sprint(result, attempt, "-", i) }
			for i, reply := range race(8, func(i int) testbed.Reply { return b.as(owner(i)).submit("", "{}") }) {
				want := "success"
				if reply.Code() != "ok" {
					want, unconfirmed = result, unconfirmed+1
				}
				equal(t, b.event(reply), "submit_deployment "+want)
				equal(t, b.count("deployments WHERE owner_subject = $1", owner(i)) == 1, want == "success")
			}
		}
	}
}

func TestBuildsAndChecksThatShareATransactionHaveTheirOwnResults(t *testing.T) {
	t.Parallel()
	b := newSharingBed(t, testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "16"}, 100*time.Millisecond, nil)
	// Jobs are claimed one after another, so each command waits for a file, and all end at once. Each says whose input
	// it had, and the one with port 1 fails. No second check ends, since its result would hide the first's.
	testbed.WriteModule(t, b.modules, "app/2.0.0",
		`{operations: {apply: [./run, build], destroy: [./run, build], status: [./run, check]},
		statusInterval: 100ms, config: {properties: {port: {}}}}`,
		`port=$(sed 's/.*"config":{"port":\([0-9]*\).*/\1/'); cd '`+b.control+`'
		mkdir "$1.$port" || exec sleep 600; until [ -e "end-$1" ]; do sleep 0.02; done
		echo "{\"message\": \"port $port\"}" >"$GATEHOUSE_OUTPUT"; [ "$port" != 1 ]`)
	b.awaitVersion("2.0.0")
	const canceled, failing, builds = 0, 1, 12
	user := func(i int) *bed { return b.as(fmt.Sprint("user", i)) }
	started := race(builds, func(i int) testbed.Reply { return user(i).submit("", fmt.Sprintf(`{"port": %d}`, i)) })
	testbed.Eventually(t, "the builds to run", func() bool { return b.count("builds WHERE started_at <> 0") == builds })
	user(canceled).cancel(started[canceled]).Expect(t, "ok")
	user(canceled).ends(started[canceled], "CANCELED", "")
	b.write("end-build", "")
	user(failing).ends(started[failing], "FAILED", "exit status 1")
	for i := failing + 1; i < builds; i++ {
		user(i).ends(started[i], "SUCCEEDED", "")
		equal(t, b.count("builds WHERE id = $1 AND message = $2", started[i].Get("build.id"), fmt.Sprint("port ", i)), 1)
	}
	equal(t, b.shareATransaction("builds"), true)
	equal(t, len(b.events("build_finished")), builds)

	testbed.Eventually(t, "the checks to run", func() bool {
		running, _ := filepath.Glob(filepath.Join(b.control, "check.*")) // the pattern is well-formed
		return len(running) == builds-2
	})
	b.write("end-check", "")
	const checked = "deployments WHERE health_last_result = 1 AND health_message = 'port ' || substr(owner_subject, 5)"
	testbed.Eventually(t, "each check's own message", func() bool { return b.count(checked) == builds-2 })
	equal(t, b.shareATransaction(checked), true)
}
