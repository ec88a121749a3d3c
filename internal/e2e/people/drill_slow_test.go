//go:build ops

package people_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A drill makes random calls, and remembers what was acknowledged.
type drill struct {
	*platform
	random    *rand.Rand
	customers []string
	erased    []string
	all       []*tracked
}

type tracked struct {
	id, owner string
	formerly  []string        // its earlier owners
	revoked   map[string]bool // the passwords and tokens that have been replaced
	changed   bool            // since the backup, in a way that no event describes
}

func pick[T any](d *drill, from []T) T { return from[d.random.IntN(len(from))] }

func (d *drill) secretsOf(x *tracked) []string {
	return []string{d.actual(x.id, "password"), d.actual(x.id, "token")}
}

func (d *drill) add(owner string) {
	id := d.order(owner, fmt.Sprint("token", d.random.Uint32()))
	d.all = append(d.all, &tracked{id: id, owner: owner, revoked: map[string]bool{}, changed: true})
}

// step makes one call, which may well be refused.
func (d *drill) step() {
	x, buyer := pick(d, d.all), pick(d, d.customers)
	calls := [][3]string{
		{"root", "TransferDeployment", to(buyer)},
		{"root", "TransferDeployment", to(buyer)},
		{"root", "DeploymentAction", action("suspend")},
		{"root", "DeploymentAction", action("resume")},
		{"root", "HoldDeployment", `, "reason": "Abuse"`},
		{"root", "ReleaseDeployment"},
		{x.owner, "DeploymentAction", action("suspend")},
		{x.owner, "DeploymentAction", action("resume")},
		{x.owner, "DeploymentAction", action("backup")},
		{x.owner, "DeploymentAction", action("rotate-credentials")},
		{x.owner, "SubmitDeployment", edit(fmt.Sprint("token", d.random.Uint32()))},
		{x.owner, "DeleteDeployment"},
		{x.owner, "UndeleteDeployment"},
		{x.owner, "DeleteDeployment", `, "purge": true`},
	}
	call, before := pick(d, calls), d.secretsOf(x)
	code := d.try(call[0], call[1], x.id, call[2]).Code()
	d.t.Log(x.id, call, code)
	for i, now := range d.secretsOf(x) {
		if now != before[i] {
			x.revoked[before[i]] = true
		}
	}
	if code == "ok" && call[1] == "TransferDeployment" && buyer != x.owner {
		x.formerly, x.owner = append(x.formerly, x.owner), buyer
	}
	x.changed = x.changed || code == "ok" && (call[1] == "SubmitDeployment" || call[2] == action("rotate-credentials"))
}

// leave has a customer get rid of all their deployments, and erases them.
func (d *drill) leave() {
	name := d.customers[0]
	d.customers, d.erased = d.customers[1:], append(d.erased, name)
	for _, x := range d.all {
		if x.owner == name {
			d.try("root", "ReleaseDeployment", x.id, "")
			d.try("root", "DeleteDeployment", x.id, `, "purge": true`)
		}
	}
	d.erase("ok", name)
}

// decided returns all that a restore must keep of a deployment, but for its hold.
func (d *drill) decided(x *tracked) string {
	if d.shown(x.id) == "gone" {
		return "gone"
	}
	got := d.do("root", "GetDeployment", x.id, "")
	return fmt.Sprintf("%s suspended:%t %s %s", got.Get("deployment.owner.subject"),
		got.Get("deployment.state") == "DEPLOYMENT_STATE_SUSPENDED", got.Get("deployment.suspendedByAdmin"), got.Get("deployment.deleteAt"))
}

// letCustomersIn has every owner, past and present, try all that could undo a decision.
func (d *drill) letCustomersIn(x *tracked, suspendedByStaff bool) {
	for _, former := range x.formerly {
		for _, procedure := range []string{"GetDeployment", "GetCredentials", "DeleteDeployment"} {
			if former != x.owner {
				want(d.t, former+"'s "+procedure, d.try(former, procedure, x.id, "").Code(), "permission_denied")
			}
		}
	}
	for _, call := range [][2]string{
		{"UndeleteDeployment"}, {"DeploymentAction", action("resume")}, {"DeploymentAction", action("redeploy")},
	} {
		d.try(x.owner, call[0], x.id, call[1])
		for _, secret := range d.secretsOf(x) {
			want(d.t, "a revoked secret of "+x.id+" works", secret != "" && x.revoked[secret], false)
		}
	}
	_, err := os.Stat(filepath.Join(d.world, x.id+".suspended"))
	want(d.t, "the staff's suspension of "+x.id+" is lifted", suspendedByStaff && err != nil, false)
}

// GATEHOUSE_TEST_SEED runs another history than the usual ones.
func TestCustomersCanComeStraightInAfterARestore(t *testing.T) {
	t.Parallel()
	for i, open := range []func(testing.TB) db.Settings{testbed.SQLite, testbed.PostgreSQL} {
		seed := uint64(i)
		_, _ = fmt.Sscan(os.Getenv("GATEHOUSE_TEST_SEED"), &seed)
		t.Run(fmt.Sprint("seed ", seed, " on database ", i), func(t *testing.T) {
			t.Parallel()
			d := &drill{
				platform: newPlatform(newSite(t, open(t))), random: rand.New(rand.NewPCG(seed, uint64(i))),
				customers: []string{"zoe-a", "ann-b", "bea-c", "cat-d"},
			}
			for _, name := range d.customers {
				d.create(name)
				for range 3 {
					d.add(name)
				}
			}
			for range 12 {
				d.step()
			}
			putBack := d.dumpDatabase()
			for _, x := range d.all {
				x.changed = false
			}
			for round := range 4 {
				if d.add(pick(d, d.customers)); round == 2 {
					d.leave()
				}
				for range 12 {
					d.step()
				}
			}
			decided, wasHeld := map[string]string{}, map[string]bool{}
			for _, x := range d.all {
				decided[x.id], wasHeld[x.id] = d.decided(x), strings.HasSuffix(d.shown(x.id), "held")
			}

			d.stop()
			putBack()
			said := d.importLog()
			d.restart()
			d.settle()
			for _, x := range d.all {
				want(t, x.id, d.decided(x), decided[x.id])
				if decided[x.id] == "gone" {
					continue
				}
				leftForStaff := strings.HasSuffix(said[x.id], "changed") || strings.HasSuffix(said[x.id], "created")
				want(t, x.id+" is held", strings.HasSuffix(d.shown(x.id), "held"), wasHeld[x.id] || leftForStaff)
				if len(x.formerly) == 0 || x.changed { // a transfer's rotation may be a further reason
					want(t, x.id+" is left for staff", leftForStaff, x.changed)
				}
				d.letCustomersIn(x, slices.Contains(strings.Fields(decided[x.id]), "true"))
			}
			for _, name := range d.erased {
				d.wantOnlyInEvents(name)
			}
			d.stop()
			d.run(0, "audit", "verify", "--log", d.file(d.log))
		})
	}
}
