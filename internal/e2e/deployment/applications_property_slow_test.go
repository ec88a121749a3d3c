//go:build ops

package deployment_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "github.com/gatehouse/gatehouse/clients/go/gatehousev1"
	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

const partManifest = `
movable: true
plainEnv: [SERVER]
deleteAfter: 1h
operations: {apply: [./run, apply], destroy: [./run, destroy], suspend: [./run, suspend], resume: [./run, resume],
  redeploy: [./run, redeploy], rotate-credentials: [./run, rotate]}
`

// partScript keeps a deployment as files named after it and its server: ".runs" says whether it is up, and
// ".input" has what it was last applied with. While the file "stormy" exists, the deployment's fates decide
// whether a command fails. An apply fails after its work, and the others before.
const partScript = `cd '%s'; input=$(cat); id=${input#*'"id":"'}; id=${id%%%%'"'*}; here=$id.$SERVER
echo "$1 $SERVER" >>"$id.journal"; echo $$ >>pids; sleep 0.03
fate=$(cut -c "$(wc -l <"$id.journal")" "$id.fates"); [ -e stormy ] || fate=s
password() { printf '{"credentials": {"password": "%%s"}}' "secret-$$" >"$GATEHOUSE_OUTPUT"; }
case $1$fate in
apply*|redeploy*) [ -e "$here.runs" ] || password; echo up >"$here.runs"; printf %%s "$input" >"$here.input";;
*f) ;;
suspend*) [ ! -e "$here.runs" ] || echo down >"$here.runs";;
resume*) [ ! -e "$here.runs" ] || echo up >"$here.runs";;
destroy*) rm -f "$here.runs" "$here.input";;
rotate*) password;;
esac
[ "$fate" != f ]`

var servers = map[string]string{"eu1": "one", "eu2": "two"}

// A market is databases, and applications that link to them, under random requests, failures and crashes.
type market struct {
	*world
	databases []string
	held      map[string]bool
}

func TestApplicationsKeepTheirLinksAndTheirPlace(t *testing.T) {
	eachBed(t, targets, func(t *testing.T, b *bed) {
		script := fmt.Sprintf(partScript, b.control)
		testbed.WriteModule(t, b.modules, "web/1.0.0", partManifest+"needs: {db: {module: app}}", script)
		testbed.WriteModule(t, b.modules, "app/2.0.0", partManifest, script)
		b.awaitVersion("2.0.0")
		b.write("pids", "\n")
		b.amend(func(answer *pb.Answer) { answer.Target = "eu1" })
		stream := uint64(0)
		if b.db.Postgres() {
			stream = 1
		}
		m := &market{
			world: &world{bed: b.as(testbed.Admin), random: rand.New(rand.NewPCG(*propertySeed, stream))},
			held:  map[string]bool{},
		}
		for range *propertyRounds {
			m.write("stormy", "")
			for len(m.live) < 5 {
				m.order()
			}
			crashAt := m.random.IntN(40)
			for i := range 30 {
				if m.request(pick(m.world, m.live...)); i == crashAt {
					m.crash()
				}
			}
			testbed.Check(t, os.Remove(filepath.Join(m.control, "stormy")))
			m.awaitQuiet()
			m.check()
		}
		equal(t, len(m.events("audit_alarm")), 0)
		equal(t, len(m.events("build_finished")), m.count("builds"))
	})
}

// order makes a database and one or two applications in a row.
func (m *market) order() {
	adopt := func(reply testbed.Reply) string {
		id := reply.Expect(m.t, "ok").Get("deployment.id")
		var fates strings.Builder
		for range 500 {
			fates.WriteString(pick(m.world, "s", "s", "s", "s", "f"))
		}
		m.write(id+".fates", fates.String())
		m.live = append(m.live, id)
		return id
	}
	alice := m.as("alice")
	database := adopt(alice.submit("", "{}"))
	m.databases = append(m.databases, database)
	for range 1 + m.random.IntN(2) {
		adopt(alice.submitWeb("", `{"db": %q}`, database))
	}
}

func (m *market) request(id string) {
	var reply testbed.Reply
	switch m.random.IntN(24) {
	case 0, 1, 2, 3, 4:
		reply = m.act(id, "rotate-credentials")
	case 5, 6, 7, 8:
		reply = m.move(id, pick(m.world, "eu1", "eu2"))
	case 9, 10:
		reply = m.submitWeb(id, `{"db": %q}`, pick(m.world, m.databases...))
	case 11:
		if reply = m.call("HoldDeployment", id, `"reason": "r"`); reply.Code() == "ok" {
			m.held[id] = true
		}
	case 12, 13:
		reply, m.held[id] = m.call("ReleaseDeployment", id, "").Expect(m.t, "ok"), false
	case 14, 15:
		reply = m.call("DeleteDeployment", id, `"purge": `+pick(m.world, "false", "false", "true"))
	case 16, 17, 18:
		reply = m.call("UndeleteDeployment", id, "")
	case 19:
		reply = m.transfer(id, pick(m.world, "alice", "bob"))
	default:
		reply = m.act(id, pick(m.world, "suspend", "resume", "resume", "redeploy"))
	}
	if !slices.Contains([]string{"ok", "failed_precondition", "invalid_argument"}, reply.Code()) {
		m.t.Fatal(reply.Body)
	}
}

// crash kills the server, and ends its leases once its commands are gone.
func (m *market) crash() {
	m.server.Stop(syscall.SIGKILL)
	m.gone("pids")
	m.write("pids", "\n")
	m.exec("UPDATE jobs SET lease_until = 0")
	m.bed = m.replica(nil).as(testbed.Admin)
}

func (m *market) awaitQuiet() {
	testbed.Eventually(m.t, "a quiet moment", func() bool {
		m.exec("UPDATE jobs SET due_at = 1 WHERE kind = 'settle-move' AND state = 'scheduled'")
		// One statement, since each of these can lead to another.
		return m.count(`deployments WHERE move <> '{}' OR id IN (SELECT deployment FROM builds WHERE finished_at = 0)
			OR rotate_at BETWEEN 1 AND $1 AND state IN (2, 4) AND applied_revision <> 0`, db.Now()) == 0
	})
}

func (m *market) file(id, server, kind string) string {
	content, _ := os.ReadFile(filepath.Join(m.control, id+"."+server+"."+kind))
	return strings.TrimSpace(string(content))
}

func (m *market) check() {
	m.live = slices.DeleteFunc(m.live, func(id string) bool {
		d := testbed.Reply{Body: m.call("GetDeployment", id, "").Expect(m.t, "ok").Get("deployment")}
		if problem := m.problemOf(id, d); problem != "" {
			journal, _ := os.ReadFile(filepath.Join(m.control, id+".journal"))
			m.t.Fatalf("%s: %s\nafter\n%s", problem, d.Body, journal)
		}
		return d.Get("state") == "DEPLOYMENT_STATE_DELETED"
	})
}

// problemOf returns the first rule that a deployment breaks at a quiet moment.
func (m *market) problemOf(id string, d testbed.Reply) string {
	state, server := strings.TrimPrefix(d.Get("state"), "DEPLOYMENT_STATE_"), servers[d.Get("target")]
	for _, other := range servers {
		if (other != server || state == "DELETED") && m.file(id, other, "runs") != "" {
			return "it is left on " + other
		}
	}
	// A command that a crash cut short may have done its work unknown to anyone.
	cutShort := func(operations string) bool {
		return m.count("builds WHERE deployment = $1 AND failure LIKE '%stopped answering' "+
			"AND operation IN ("+operations+")", id) > 0
	}
	runs, database := m.file(id, server, "runs"), d.Get("links.db")
	switch {
	case m.held[id] != (d.Get("hold") != ""):
		return "its hold is wrong"
	case state == "DELETED":
	case runs == "" && d.Get("appliedRevision") != "" && !cutShort("'destroy'"):
		return "it is on no target"
	case (state == "ACTIVE" && runs != "up" || state == "SUSPENDED" && runs == "up") && !cutShort("'suspend', 'resume'"):
		return "it is " + runs
	case database == "":
	case m.state(database) == "DELETED" || m.get(database, "owner") != d.Get("owner"):
		return "its database is gone"
	case state == "ACTIVE" && !m.held[id]:
		given := testbed.Reply{Body: m.file(id, server, "input")}
		if given.Get("links.db.id") != database || given.Get("links.db.credentials.password") != m.password(database) {
			return "it has old credentials, from " + given.Body
		}
	}
	return ""
}
