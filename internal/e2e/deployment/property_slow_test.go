//go:build ops

package deployment_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gatehouse/gatehouse/internal/testbed"
)

var (
	propertySeed   = flag.Uint64("seed", 1, "of the property test")
	propertyRounds = flag.Int("rounds", 6, "of the property test")
)

// journalScript waits until the file "open" exists. Then it succeeds, fails or refuses, as the next
// letter of the file "fates" says, and notes that in the deployment's journal with its whole input.
const journalScript = `cd '%s'; input=$(cat); id=${input#*'"id":"'}; id=${id%%%%'"'*}; operation=$1
note() { printf '%%s\n' "$1 $operation %s $input" >>"$id.journal"; rm "$id.waiting"; }
trap 'note fails; exit 1' TERM
touch "$id.journal" "$id.waiting"
until [ -e open ]; do sleep 0.02; done
case $(cut -c $(($(wc -l <"$id.journal") + 1)) "$id.fates") in
f) note fails; exit 1;;
r) note refuses; echo '{"refused": true}' >"$GATEHOUSE_OUTPUT";;
*) note succeeds;;
esac`

// A world is a few deployments under random requests. During a round every command waits, so that
// queues form and a cancel has a certain outcome. Then they all run, and the API must agree with the
// journals that the commands kept.
type world struct {
	*bed
	random *rand.Rand
	// first is each deployment's first version and configuration, and owner is who has it now.
	first, owner map[string]string
	ids, live    []string
	queued       []testbed.Reply
	serial       int
	transfers    sync.WaitGroup
}

func TestTheAPIShowsWhatTheModuleReallyDid(t *testing.T) {
	eachBed(t, testbed.Env{"GATEHOUSE_BUILD_CONCURRENCY": "8"}, func(t *testing.T, b *bed) {
		for _, version := range []string{"2.0.0", "3.0.0"} {
			testbed.WriteModule(t, b.modules, "app/"+version, hostsManifest, fmt.Sprintf(journalScript, b.control, version))
		}
		b.awaitVersion("3.0.0")
		seed := *propertySeed
		if b.db.Postgres() {
			seed += 1000
		}
		w := &world{
			bed: b.as(testbed.Admin), random: rand.New(rand.NewPCG(seed, 0)), first: map[string]string{},
			owner: map[string]string{},
		}
		for range *propertyRounds {
			for tries := 0; len(w.live) < 3 && tries < 10; tries++ {
				w.create()
			}
			for range 18 {
				w.request(pick(w, w.live...))
			}
			w.transfers.Wait()
			w.write("open", "")
			testbed.Eventually(t, "a quiet moment", func() bool { return w.count("builds WHERE finished_at = 0") == 0 })
			testbed.Check(t, os.Remove(filepath.Join(w.control, "open")))
			w.check()
		}
		equal(t, len(w.events("build_finished")), w.count("builds"))
	})
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) config() string {
	w.serial++
	return fmt.Sprintf(`{"host":%q,"port":%d}`, pick(w, "a", "b", "c", "d", "e", "f", "g", "h", "i", "A", "B"), w.serial)
}

func (w *world) create() {
	config := w.config()
	reply := w.as("alice").submit("", config)
	if id := reply.Get("deployment.id"); id != "" {
		var fates strings.Builder
		for range 500 {
			fates.WriteString(pick(w, "s", "s", "s", "s", "f", "r"))
		}
		w.write(id+".fates", fates.String())
		w.first[id], w.owner[id] = "3.0.0 "+config, "alice"
		w.ids, w.live, w.queued = append(w.ids, id), append(w.live, id), append(w.queued, reply)
	}
}

func (w *world) request(id string) {
	var reply testbed.Reply
	switch caller := w.as(pick(w, "alice", "bob", testbed.Admin, testbed.Admin, testbed.Admin)); w.random.IntN(20) {
	case 0, 1, 2, 3:
		reply = w.submit(id, w.config())
	case 4, 5:
		reply = w.call("UpgradeDeployment", id, `"moduleVersion": `+quote(pick(w, "", "2.0.0")))
	case 6, 7:
		reply = w.call("RollbackDeployment", id, fmt.Sprint(`"revision": `, 1+w.random.IntN(4)))
	case 8:
		reply = caller.delete(id)
	case 9:
		owner := pick(w, "alice", "bob")
		w.transfers.Wait()
		w.transfers.Go(func() {
			// A destroy that runs no command doesn't wait for the round's end. Otherwise check sees whether it worked.
			if w.transfer(id, owner).Code() == "ok" || w.count("deployments WHERE id = $1 AND state = 6", id) == 0 {
				w.owner[id] = owner
			}
		})
		return
	case 10, 11, 12:
		w.cancelOne()
		return
	default:
		reply = caller.act(id, pick(w, "suspend", "resume", "resume", "backup", "backup", "restore", "redeploy"))
	}
	switch reply.Code() {
	case "ok":
		w.queued = append(w.queued, reply)
	case "failed_precondition", "already_exists", "not_found", "permission_denied", "aborted":
	default:
		w.t.Fatal(reply.Body)
	}
}

func (w *world) cancelOne() {
	if len(w.queued) == 0 {
		return
	}
	started := pick(w, w.queued...)
	id := started.Get("build.deploymentId")
	testbed.Eventually(w.t, "the first build to wait", func() bool {
		_, err := os.Stat(filepath.Join(w.control, id+".waiting"))
		return err == nil || w.count("builds WHERE deployment = $1 AND finished_at = 0", id) == 0
	})
	if w.cancel(started).Code() == "ok" {
		w.WaitForBuild(w.t, started.Get("build.id"))
	}
}

// A truth is what follows from a journal. Each configuration is written as its version and its JSON.
type truth struct {
	broken, suspended, deleted bool
	tried, applied             string
	// tookHold says that a command has made something, and so may have taken the first host.
	tookHold bool
}

func (w *world) truthOf(id string) truth {
	journal, _ := os.ReadFile(filepath.Join(w.control, id+".journal"))
	known := truth{broken: true, tried: w.first[id]}
	for line := range strings.Lines(string(journal)) {
		words := strings.SplitN(line, " ", 4)
		fate, operation, input := words[0], words[1], testbed.Reply{Body: words[3]}
		given, previous := words[2]+" "+input.Get("config"), input.Get("previous.version")+" "+input.Get("previous.config")
		if strings.TrimSpace(previous) != known.applied || operation != "apply" && given != known.tried || known.deleted {
			w.t.Fatalf("after %+v, a command got %s", known, line)
		}
		succeeded := fate == "succeeds"
		if fate != "refuses" && slices.Contains([]string{"apply", "redeploy", "restore", "resume"}, operation) {
			known.tookHold = true
		}
		switch {
		case fate == "refuses":
		case operation == "apply" || operation == "redeploy":
			if known.broken, known.tried = !succeeded, given; succeeded {
				known.applied = given
			}
		case operation == "restore":
			known.broken = !succeeded
		case operation == "destroy":
			known.broken, known.deleted = true, succeeded
		case succeeded && operation != "backup":
			known.suspended = operation == "suspend"
		}
	}
	return known
}

func (known truth) state() string {
	switch {
	case known.deleted:
		return "DELETED"
	case known.suspended:
		return "SUSPENDED"
	case known.broken:
		return "FAILED"
	}
	return "ACTIVE"
}

func (w *world) check() {
	holders := map[string]string{}
	w.live, w.queued = nil, nil
	for _, id := range w.ids {
		known := w.truthOf(id)
		if !known.tookHold && w.count("builds WHERE deployment = $1 AND forget AND state = 3", id) > 0 {
			known.deleted = true // another had taken its host, so no command ran
		}
		equal(w.t, w.state(id)+" "+w.get(id, "owner.subject"), known.state()+" "+w.owner[id])
		if known.deleted {
			continue
		}
		w.live = append(w.live, id)
		equal(w.t, w.get(id, "moduleVersion")+" "+w.get(id, "config"), known.tried)
		revisions, number, applied := w.call("ListRevisions", id, ""), w.get(id, "appliedRevision"), ""
		for i := 0; revisions.Get(fmt.Sprint("revisions.", i)) != ""; i++ {
			if r := (testbed.Reply{Body: revisions.Get(fmt.Sprint("revisions.", i))}); r.Get("revision") == number {
				applied = r.Get("moduleVersion") + " " + r.Get("config")
			}
		}
		equal(w.t, applied, known.applied)
		for _, held := range []string{known.tried, known.applied} {
			if _, config, has := strings.Cut(held, " "); has && known.tookHold {
				host := strings.ToLower(testbed.Reply{Body: config}.Get("host"))
				if holders[host] != "" && holders[host] != id {
					w.t.Fatalf("%s and %s both have the host %s", holders[host], id, host)
				}
				holders[host] = id
			}
		}
	}
	var reserved []string
	testbed.Check(w.t, w.db.Select(w.t.Context(), &reserved, "SELECT deployment FROM unique_values ORDER BY deployment"))
	equal(w.t, fmt.Sprint(reserved), fmt.Sprint(slices.Sorted(maps.Values(holders))))
}
