package people_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A platform is a site with the module "db", whose resources are files that no restore takes back:
// ID.password and ID.token hold the secrets that work, and ID.suspended says that nothing does.
type platform struct {
	*site
	world string
	log   string // the audit lines of the servers that have stopped
}

const dbManifest = `
plainEnv: [WORLD]
config: {properties: {token: {type: string, writeOnly: true}}}
operations: {apply: [./run, apply], redeploy: [./run, apply], destroy: [./run, destroy], backup: [./run, backup],
  suspend: [./run, suspend], resume: [./run, resume], rotate-credentials: [./run, rotate]}
`

const dbScript = `
input=$(cat)
get() { printf %s "$input" | sed -n "s/.*$1\"\([^\"]*\)\".*/\1/p"; }
at=$WORLD/$(get '"deployment":{"id":')
while [ -e "$at.stalled" ]; do sleep 0.05; done
password=$(get '"password":')
case $1 in
  destroy) rm -f "$at".*; exit ;;
  suspend) touch "$at.suspended"; exit ;;
  backup) exit ;;
  resume) rm -f "$at.suspended" ;;
  rotate) password= ;;
  apply) printf %s "$input" | grep -o '"config":{"token":"[^"]*' | head -n 1 | cut -d'"' -f6 > "$at.token" ;;
esac
echo "${password:=$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')}" > "$at.password"
echo "{\"credentials\": {\"password\": \"$password\"}}" > "$GATEHOUSE_OUTPUT"`

func newPlatform(s *site) *platform {
	p, modules := &platform{site: s, world: s.t.TempDir()}, s.t.TempDir()
	testbed.WriteModule(s.t, modules, "db/1.0.0", dbManifest, dbScript)
	s.Env = s.Env.With(testbed.Env{"GATEHOUSE_MODULES": modules, "WORLD": p.world})
	s.restart()
	return p
}

// actual returns what one of a deployment's files holds.
func (p *platform) actual(id, what string) string {
	content, _ := os.ReadFile(filepath.Join(p.world, id+"."+what)) // a destroyed one has none
	return strings.TrimSpace(string(content))
}

// try makes a call about a deployment, and waits until no build is left.
func (p *platform) try(subject, procedure, id, more string) testbed.Reply {
	p.t.Helper()
	reply := p.As(subject).Call(p.t, "DeploymentService/"+procedure, `{"deploymentId": %q%s}`, id, more)
	p.settle()
	return reply
}

func (p *platform) do(subject, procedure, id, more string) testbed.Reply {
	p.t.Helper()
	return p.try(subject, procedure, id, more).Expect(p.t, "ok")
}

func (p *platform) settle() {
	p.t.Helper()
	testbed.Eventually(p.t, "the builds to end", func() bool {
		return p.count("deployments WHERE rotate_at <> 0 AND state = 2 AND applied_revision <> 0") == 0 &&
			p.count("builds WHERE finished_at = 0") == 0
	})
}

func (p *platform) order(owner, token string) string {
	p.t.Helper()
	reply := p.call(owner, "ok", "DeploymentService/SubmitDeployment", `{"name": "db", "module": "db", "config": {"token": %q}}`, token)
	p.As(owner).MustBuild(p.t, reply)
	return reply.Get("deployment.id")
}

func action(name string) string { return fmt.Sprintf(`, "action": %q`, name) }

func edit(token string) string {
	return fmt.Sprintf(`, "name": "db", "module": "db", "config": {"token": %q}`, token)
}

func to(owner string) string {
	return fmt.Sprintf(`, "includeSecrets": true, "owner": {"subject": %q, "issuer": %q}`, owner, testbed.Issuer)
}

// stop ends the server once all its events are in the log.
func (p *platform) stop() {
	p.Stop(syscall.SIGTERM)
	p.log += p.Stdout.String()
}

// importLog brings the events back, and returns what the command says of each deployment.
func (p *platform) importLog() map[string]string {
	outcome := p.run(0, "audit", "import", "--json", p.file(p.log))
	p.log += outcome.Stderr
	var result struct {
		Deployments []struct {
			ID, LeftForStaff string
			Repeated         []string
		}
	}
	testbed.Check(p.t, json.Unmarshal([]byte(outcome.Stdout), &result))
	said := map[string]string{}
	for _, d := range result.Deployments {
		said[d.ID] = strings.TrimSpace(strings.Join(d.Repeated, " ") + " " + d.LeftForStaff)
	}
	return said
}

// shown returns a deployment's owner and state, and whether it is held.
func (p *platform) shown(id string) string {
	got := p.As("root").Call(p.t, "DeploymentService/GetDeployment", `{"deploymentId": %q}`, id)
	state := strings.TrimPrefix(got.Get("deployment.state"), "DEPLOYMENT_STATE_")
	if got.Code() == "not_found" || state == "DELETED" {
		return "gone"
	} else if got.Get("deployment.hold") != "" {
		state += " held"
	}
	return got.Get("deployment.owner.subject") + " " + state
}

func TestNoCheckOrBackupRunsWithAStaleRecord(t *testing.T) {
	t.Parallel()
	p := newPlatform(newSite(t, testbed.SQLite(t)))
	testbed.WriteModule(t, p.Env["GATEHOUSE_MODULES"], "db/1.1.0",
		"statusInterval: 100ms\nschedule: {backup: 100ms}"+
			strings.Replace(dbManifest, "[./run, backup]", "[./run, backup], status: [./run, status]", 1),
		strings.Replace(dbScript, "backup) exit", `backup | status) echo >> "$at.$1"; exit`, 1))
	p.restart()
	stale, other := p.order("ann", "first"), p.order("bea", "first")
	putBack := p.dumpDatabase()
	p.As("ann").MustBuild(t, p.do("ann", "SubmitDeployment", stale, edit("second")))
	p.stop()
	putBack()
	wantText(t, p.importLog()[stale], "changed")

	runs := func(id, operation string) int {
		lines, _ := os.ReadFile(filepath.Join(p.world, id+"."+operation)) // there may have been none yet
		return len(lines)
	}
	awaitMoreRuns := func(id string) {
		checks, backups := runs(id, "status"), runs(id, "backup")
		testbed.Eventually(t, "checks and backups", func() bool {
			return runs(id, "status") > checks+2 && runs(id, "backup") > backups+2
		})
	}
	before := runs(stale, "status") + runs(stale, "backup")
	p.restart()
	awaitMoreRuns(other)
	want(t, "the runs with the stale record", runs(stale, "status")+runs(stale, "backup"), before)
	p.do("root", "ReleaseDeployment", stale, "")
	awaitMoreRuns(stale)
}

func TestARestoreRunsNoBuildTwiceAndFinishesASuspension(t *testing.T) {
	t.Parallel()
	p := newPlatform(newSite(t, testbed.SQLite(t)))
	busy, abusive := p.order("ann", "first"), p.order("bea", "first")
	stall := func(id string) (release func()) {
		path := filepath.Join(p.world, id+".stalled")
		testbed.Check(t, os.WriteFile(path, nil, 0o600))
		return func() { testbed.Check(t, os.Remove(path)) }
	}
	// The backup has a running backup, and behind it a destroy that is then called off.
	release := stall(busy)
	p.call("ann", "ok", "DeploymentService/DeploymentAction", `{"deploymentId": %q, "action": "backup"}`, busy)
	destroy := p.call("ann", "ok", "DeploymentService/DeleteDeployment", `{"deploymentId": %q, "purge": true}`, busy)
	putBack := p.dumpDatabase()
	p.call("ann", "ok", "BuildService/CancelBuild", `{"buildId": %q}`, destroy.Get("build.id"))
	release()
	p.settle()

	// The server dies after it has acknowledged a suspension, and before that has run.
	release = stall(abusive)
	suspend := p.call("root", "ok", "DeploymentService/DeploymentAction", `{"deploymentId": %q, "action": "suspend"}`, abusive)
	testbed.Eventually(t, "the line of the suspension", func() bool { return p.Stdout.Contains(suspend.RequestID()) })
	putBack()
	p.log = p.Stdout.String()
	release()
	want(t, "what was repeated", fmt.Sprint(p.importLog()), fmt.Sprint(map[string]string{abusive: "suspend"}))
	p.restart()
	p.settle()
	want(t, "the two", p.shown(busy)+", "+p.shown(abusive), "ann ACTIVE, bea SUSPENDED")
	want(t, "ends of the destroy", p.count("audit_events WHERE action = 'build_finished' AND build = $1", destroy.Get("build.id")), 1)
	p.try("bea", "DeploymentAction", abusive, action("resume")).Expect(t, "permission_denied")
}

func TestALateImportOverrulesNoLaterDecisionAndTrustsNoForgedLine(t *testing.T) {
	t.Parallel()
	p := newPlatform(newSite(t, testbed.SQLite(t)))
	resold, sold, forged := p.order("ann", "first"), p.order("ann", "first"), p.order("ann", "first")
	putBack := p.dumpDatabase()
	for _, id := range []string{resold, sold} {
		p.do("root", "TransferDeployment", id, to("bea"))
	}
	p.do("root", "TransferDeployment", forged, to("dan"))
	p.stop()
	p.log = strings.ReplaceAll(p.log, `"owner":"dan"`, `"owner":"mallory"`)

	putBack()
	p.restart()
	p.do("root", "TransferDeployment", resold, to("cat"))
	p.importLog()
	p.settle()
	want(t, "the two that were sold", p.shown(resold)+", "+p.shown(sold), "cat ACTIVE, bea ACTIVE")
	want(t, "deployments of a forged owner", p.count("deployments WHERE owner_subject = 'mallory'"), 0)
}

// The log lacks the transfer that took the deployment from someone who was then erased.
func TestAGapInTheLogBringsBackNoErasedOwner(t *testing.T) {
	t.Parallel()
	p := newPlatform(newSite(t, testbed.SQLite(t)))
	p.create("zoella")
	id := p.order("zoella", "first")
	putBack := p.dumpDatabase()
	p.do("root", "TransferDeployment", id, to("bea"))
	p.erase("ok", "zoella")
	p.stop()
	for line := range strings.Lines(p.log) {
		if strings.Contains(line, `"transfer_deployment"`) {
			p.log = strings.Replace(p.log, line, "", 1)
		}
	}
	putBack()
	want(t, "what the import says", p.importLog()[id], "owner_erased")
	p.restart()
	p.settle()
	want(t, "the deployment", p.shown(id), " ACTIVE held")
	p.wantOnlyInEvents("zoella")
}
