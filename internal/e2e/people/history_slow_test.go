//go:build ops

package people_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A history drives a site at random, and remembers what its callers were told.
type history struct {
	*site
	random   *rand.Rand
	imported string // the file of imported people, which an operator runs again after each restore

	ids       map[string]string // by handle, of everyone who ever existed
	owners    map[string]string // of the imported people who have claimed
	erased    map[string]bool
	withdrawn map[string]bool
	restores  []func()
}

// do makes a call, and sometimes kills the server at one of its puts. As a client would, it then
// calls again until it has an answer.
func (h *history) do(subject, procedure, body string, args ...any) testbed.Reply {
	if h.random.IntN(5) == 0 {
		dying := h.Gatehouse
		fault := testbed.BucketFault(func(http.ResponseWriter, *http.Request, http.Handler) {
			dying.Signal(syscall.SIGKILL)
			dying.Wait()
		})
		if h.random.IntN(2) == 0 {
			fault = testbed.ApplyThen(fault)
		}
		file := private.Files[h.random.IntN(len(private.Files))]
		h.t.Logf("kill at %s, in:", file)
		h.bucket.Break(testbed.OnPuts(file, fault))
		_, _ = h.As(subject).Send(http.MethodPost, "/gatehouse.v1.PeopleService/"+procedure,
			strings.NewReader(fmt.Sprintf(body, args...)))
		h.bucket.Mend()
		h.restart()
	}
	reply := h.As(subject).Call(h.t, "PeopleService/"+procedure, body, args...)
	h.t.Logf("%s %s: %s", procedure, fmt.Sprintf(body, args...), reply.Code())
	if !slices.Contains([]string{"ok", "not_found", "already_exists"}, reply.Code()) {
		h.t.Fatal(reply.Body)
	}
	return reply
}

// act is one call about someone.
func (h *history) act() {
	names := slices.Sorted(maps.Keys(h.ids))
	name := names[h.random.IntN(len(names))]
	id := h.ids[name]
	switch choice := h.random.IntN(12); {
	case choice < 2:
		name = fmt.Sprint("new", h.random.Uint32())
		created := h.do("root for "+name, "CreatePerson", `{"handle": %q, "email": %q, "newsletterOptIn": true}`, name, email(name))
		if created.Code() == "ok" {
			h.ids[name] = created.Get("person.id")
		}
	case choice < 5:
		claimant := fmt.Sprint("claimant", h.random.Uint32())
		if h.do("root for "+claimant, "ClaimLegacyAccount", `{"handle": %q, "staffApproved": true}`, name).Code() == "ok" {
			want(h.t, name+" was claimed before by", h.owners[name], "")
			h.owners[name] = claimant
		}
	case choice < 8:
		if h.do("root", "UpdateProfile", `{"personId": %q, "newsletterOptIn": false}`, id).Code() == "ok" {
			h.withdrawn[name] = true
		}
	case choice < 9:
		if h.do("root", "UpdateProfile", `{"personId": %q, "newsletterOptIn": true}`, id).Code() == "ok" {
			delete(h.withdrawn, name)
		}
	default:
		found := h.As("root").Call(h.t, "PeopleService/GetPerson", `{"personId": %q}`, id)
		if owner := found.Get("person.owner.subject"); owner != "" {
			h.do("root", "EraseSubject", `{"subject": %q, "issuer": %q}`, owner, testbed.Issuer)
		} else {
			h.do("root", "DeletePerson", `{"personId": %q}`, id)
		}
		h.erased[name] = h.erased[name] || found.Code() == "ok"
	}
}

// remember notes a way to go back to the present state of the database or of one file.
func (h *history) remember() {
	file := private.Files[h.random.IntN(len(private.Files))]
	if h.bucket.Read(h.t, file) == "" || h.random.IntN(3) == 0 {
		h.rememberDatabase()
		return
	}
	version, content, byHand := h.version(file), h.bucket.Read(h.t, file), file != private.TombstonesFile && h.random.IntN(2) == 0
	h.restores = append(h.restores, func() {
		h.t.Log("restore", file, "by hand:", byHand)
		if byHand {
			h.bucket.Write(h.t, file, content)
			h.restart()
		} else {
			h.run(0, "private", "restore", file, version)
		}
	})
}

func (h *history) rememberDatabase() {
	restore := h.backUp()
	h.restores = append(h.restores, func() {
		h.t.Log("restore the database")
		restore()
		h.run(0, "people", "import", h.imported)
	})
}

func (h *history) check() {
	subscribers := h.subscribers()
	stored := h.bucket.Read(h.t, private.ProfilesFile) + h.bucket.Read(h.t, private.PasswordsFile) + h.dump("people")
	for name, id := range h.ids {
		found := h.As("root").Call(h.t, "PeopleService/GetPerson", `{"personId": %q}`, id)
		if h.erased[name] {
			want(h.t, name+" is revived", found.Code() == "ok" || strings.Contains(stored, name) ||
				subscribers[email(name)] != "", false)
		} else if h.owners[name] != "" {
			want(h.t, "the owner of "+name, found.Get("person.owner.subject"), h.owners[name])
			want(h.t, name+" has a password", strings.Contains(h.bucket.Read(h.t, private.PasswordsFile), id), false)
		}
		if h.withdrawn[name] {
			want(h.t, name+" is subscribed", subscribers[email(name)] != "" || h.stored(id).Newsletter.OptedIn, false)
		}
	}
	if h.t.Failed() {
		h.t.FailNow()
	}
}

// GATEHOUSE_TEST_SEED runs another history than the usual ones.
func TestNoRestoreOrCrashUndoesWhatPeopleAskedFor(t *testing.T) {
	t.Parallel()
	for i, open := range []func(testing.TB) db.Settings{testbed.SQLite, testbed.PostgreSQL} {
		seed := uint64(i)
		_, _ = fmt.Sscan(os.Getenv("GATEHOUSE_TEST_SEED"), &seed)
		t.Run(fmt.Sprint("seed ", seed, " on database ", i), func(t *testing.T) {
			t.Parallel()
			h := &history{
				site: newSite(t, open(t)), random: rand.New(rand.NewPCG(seed, uint64(i))),
				ids: map[string]string{}, owners: map[string]string{}, erased: map[string]bool{}, withdrawn: map[string]bool{},
			}
			names := []string{"old-a", "old-b", "old-c", "old-d", "later-a", "later-b", "later-c", "later-d"}
			var lines []string
			for _, name := range names {
				lines = append(lines, subscriber(name))
			}
			h.imported = h.file(lines...)

			// The first release kept no tombstones, so an upgrade from it is a start with none.
			for _, name := range names[:4] {
				h.ids[name] = h.importAsFirstRelease(name)
			}
			h.rememberDatabase()
			for range 6 {
				h.act()
			}
			h.sql("UPDATE people SET due = 1 WHERE state = 'deleting'")
			testbed.Eventually(t, "deletions to finish", func() bool { return h.count("people WHERE state = 'deleting'") == 0 })
			h.bucket.Write(t, private.TombstonesFile, "")
			h.restart()

			h.run(0, "people", "import", h.file(lines[4:]...))
			for _, name := range names[4:] {
				h.ids[name] = h.idOf(name)
			}
			for range 6 {
				h.remember()
				for range 4 {
					h.act()
				}
				h.restores[h.random.IntN(len(h.restores))]()
				h.check()
			}
		})
	}
}
