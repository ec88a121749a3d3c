//go:build ops

package deployment_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A victim is a deployment of Alice's, with a random past, in a database that Mallory can write to. Mallory is a
// customer too, and has no keys.
type victim struct {
	*bed
	mallory, admin *bed
	random         *rand.Rand
	id             string
	// own is a deployment of Mallory's.
	own string
}

// recordTables has each table of a deployment's record, with the column that names it.
var recordTables = [][2]string{
	{"deployments", "id"}, {"revisions", "deployment"}, {"builds", "deployment"}, {"secrets", "holder"},
}

// copyRecord copies the victim's rows, and returns a function that puts them back.
func (v *victim) copyRecord() (putBack func()) {
	copies := fmt.Sprint("copy", v.random.Uint32(), "_")
	for _, table := range recordTables {
		v.exec(fmt.Sprintf("CREATE TABLE %s%s AS SELECT * FROM %[2]s WHERE %s = '%s'", copies, table[0], table[1], v.id))
	}
	return func() {
		testbed.Check(v.t, v.db.Transact(v.t.Context(), func(tx *db.Tx) (err error) {
			for _, table := range recordTables {
				if err == nil {
					_, err = tx.Exec(v.t.Context(), fmt.Sprintf("DELETE FROM %s WHERE %s = $1", table[0], table[1]), v.id)
				}
				if err == nil {
					_, err = tx.Exec(v.t.Context(), fmt.Sprintf("INSERT INTO %s SELECT * FROM %s%[1]s", table[0], copies))
				}
			}
			return err
		}))
	}
}

func (v *victim) set(columns string) {
	v.exec("UPDATE deployments SET "+columns+" WHERE id = $1", v.id)
}

func (v *victim) plantJob() {
	v.exec(`INSERT INTO jobs (id, pool, kind, subject, owner, priority, state, due_at)
		VALUES ($1, 'builds', 'build', $2, 'mallory', 2, 'ready', 1) ON CONFLICT DO NOTHING`, "build/"+v.id, v.id)
}

// behindABackup has a build queued behind a running one while meanwhile is called.
func (v *victim) behindABackup(queue func() testbed.Reply, meanwhile func(queued testbed.Reply)) {
	release := fmt.Sprint("release", v.random.Uint32())
	v.script("backup", "echo >"+release+".waiting; await "+release)
	v.act(v.id, "backup").Expect(v.t, "ok")
	v.read(release + ".waiting")
	meanwhile(queue().Expect(v.t, "ok"))
	v.write(release, "")
}

// attacks each write to the database. The victim is idle, active and not held when they begin.
var attacks = map[string]func(v *victim){
	"changing the owner": func(v *victim) { v.set("owner_subject = 'mallory'") },
	"changing the owner, and emptying the MAC": func(v *victim) {
		v.set("owner_subject = 'mallory', mac = ''")
	},
	"posing as an earlier release": func(v *victim) {
		v.server.Stop(syscall.SIGTERM)
		v.set("owner_subject = 'mallory', mac = ''")
		v.exec("DELETE FROM secrets WHERE name = 'deployments-adopted'")
		restarted := v.replica(nil)
		*v.bed, *v.mallory, *v.admin = *restarted, *restarted.as("mallory"), *restarted.as(testbed.Admin)
	},
	"moving deleteAt": func(v *victim) {
		if v.random.IntN(2) == 0 {
			v.MustBuild(v.t, v.delete(v.id))
		}
		v.set("delete_at = 1")
	},
	"lifting a hold": func(v *victim) {
		v.admin.hold(v.id)
		v.set("held_at = 0")
	},
	"marking it deleted":  func(v *victim) { v.set("state = 6") },
	"removing its row":    func(v *victim) { v.exec("DELETE FROM deployments WHERE id = $1", v.id) },
	"redirecting outputs": func(v *victim) { v.set(`outputs = '{"host": "mallory.example"}'`) },
	"changing its target": func(v *victim) { v.set("target = 'mallorys'") },
	"planting a destroy": func(v *victim) {
		v.exec(`INSERT INTO builds (id, deployment, owner_subject, owner_issuer, turn, operation, module, module_version,
			revision, state, created_at) SELECT id, id, owner_subject, owner_issuer, 0, 'destroy', module, module_version,
			revision, 1, 1 FROM deployments WHERE id = $1`, v.id)
		v.plantJob()
	},
	"turning a queued build into a destroy": func(v *victim) {
		v.behindABackup(func() testbed.Reply { return v.act(v.id, "redeploy") }, func(queued testbed.Reply) {
			v.exec("UPDATE builds SET operation = 'destroy' WHERE id = $1", queued.Get("build.id"))
		})
	},
	"bringing back a canceled destroy": func(v *victim) {
		var putBack func()
		v.behindABackup(func() testbed.Reply { return v.call("DeleteDeployment", v.id, `"purge": true`) },
			func(queued testbed.Reply) {
				putBack = v.copyRecord()
				v.cancel(queued).Expect(v.t, "ok")
			})
		v.lastBuild(v.id)
		putBack()
		v.plantJob()
	},
	"bringing back a delete": func(v *victim) {
		v.MustBuild(v.t, v.delete(v.id))
		putBack := v.copyRecord()
		v.MustBuild(v.t, v.call("UndeleteDeployment", v.id, ""))
		putBack()
	},
	"going back to before a hold": func(v *victim) {
		putBack := v.copyRecord()
		v.admin.hold(v.id)
		putBack()
	},
	"going back to before a sale": func(v *victim) {
		v.mallory.MustBuild(v.t, v.handTo("mallory"))
		putBack := v.copyRecord()
		v.MustBuild(v.t, v.handTo("alice"))
		putBack()
	},
	"copying its secrets": func(v *victim) {
		v.exec("DELETE FROM secrets WHERE holder = $1 AND name = 'credentials'", v.own)
		v.exec(`INSERT INTO secrets (holder, name, key_id, sealed, owner)
			SELECT $1, name, key_id, sealed, owner FROM secrets WHERE holder = $2 AND name = 'credentials'`, v.own, v.id)
	},
	"linking to it": func(v *victim) {
		v.exec("UPDATE deployments SET links = $1 WHERE id = $2", fmt.Sprintf(`{"db":%q}`, v.id), v.own)
	},
	"having it go along with a transfer": func(v *victim) {
		v.exec("INSERT INTO links (deployment, linked) VALUES ($1, $2)", v.own, v.id)
		v.admin.call("TransferDeployment", v.own, `"owner": {"subject": "mallory"}, "includeSecrets": true`).
			Expect(v.t, "internal")
	},
}

func (v *victim) handTo(subject string) testbed.Reply {
	return v.admin.call("TransferDeployment", v.id,
		fmt.Sprintf(`"owner": {"subject": %q, "issuer": %q}, "includeSecrets": true`, subject, testbed.Issuer))
}

// live gives the victim a past that raises no alarm, and leaves it active.
func (v *victim) live() {
	for range v.random.IntN(4) {
		switch v.random.IntN(5) {
		case 0:
			v.MustBuild(v.t, v.submit(v.id, fmt.Sprintf(`{"port": %d}`, v.random.IntN(1000))))
		case 1:
			v.MustBuild(v.t, v.delete(v.id))
			v.MustBuild(v.t, v.call("UndeleteDeployment", v.id, ""))
		case 2:
			v.admin.hold(v.id)
			v.admin.call("ReleaseDeployment", v.id, "").Expect(v.t, "ok")
		case 3:
			v.MustBuild(v.t, v.act(v.id, "suspend"))
			v.MustBuild(v.t, v.act(v.id, "resume"))
		case 4:
			v.call("UpdateDeployment", v.id, `"name": "renamed"`).Expect(v.t, "ok")
		}
	}
}

func (v *victim) alarms() int {
	return v.count("audit_events WHERE action = 'audit_alarm' AND (details LIKE $1 OR details LIKE $2)",
		"%"+v.id+"%", "%"+v.own+"%")
}

func TestADatabaseWriterGetsNothingAndRaisesAnAlarm(t *testing.T) {
	eachBed(t, nil, func(t *testing.T, b *bed) {
		b.keep("")
		random := rand.New(rand.NewPCG(*propertySeed, 0))
		names := slices.Sorted(maps.Keys(attacks))
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			t.Log(name)
			v := &victim{bed: b, mallory: b.as("mallory"), admin: b.as(testbed.Admin), random: random}
			b.script("backup", "")
			b.script("apply", `result '{"credentials": {"password": "her own"}}'`)
			v.own = v.mallory.deploy("{}")
			b.script("apply", `result '{"credentials": {"password": "PLANTED"}, "state": "PLANTED"}'`)
			v.id = b.deploy(`{"password": "PLANTED"}`)
			v.live()
			equal(t, v.alarms(), 0)

			attacks[name](v)
			// Mallory tries all that she could gain. It takes a moment for a replica to notice a new owner.
			testbed.Eventually(t, "an alarm for "+name, func() bool {
				for _, id := range []string{v.id, v.own} {
					lacks(t, v.mallory.call("GetCredentials", id, "").Body, "PLANTED")
				}
				for _, procedure := range []string{"ExportMigration", "DeleteDeployment", "GetDeployment"} {
					if reply := v.mallory.call(procedure, v.id, ""); reply.Code() == "ok" {
						t.Fatalf("after %s, %s answers %s", name, procedure, reply.Body)
					}
				}
				return v.alarms() > 0
			})
			equal(t, v.count("builds WHERE operation = 'destroy' AND started_at <> 0"), 0)
		}
		outcome := testbed.Run(t, b.server.Env, "audit", "verify")
		equal(t, outcome.Status, 1)
		contains(t, strings.ToLower(outcome.Stdout), "alarm")
	})
}
