//go:build ops

package people_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gatehouse/gatehouse/internal/db"
	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/testbed"
)

// A belonging is something that a customer reads with one call.
type belonging struct{ kind, id, owner string }

func (b belonging) readBy(s *site, subject string) testbed.Reply {
	procedure := map[string]string{
		"person": "PeopleService/GetProfile", "contact": "ContactService/GetContact",
		"deployment": "DeploymentService/GetDeployment",
	}[b.kind]
	return s.As(subject).Call(s.t, procedure, `{"%sId": %q}`, b.kind, b.id)
}

// tamper makes one edit that needs only the bucket's credential. It reports whether that made up a
// fact, which must raise an alarm even though it has no effect.
func tamper(s *site, random *rand.Rand, things []belonging) (madeUp bool) {
	victim := things[random.IntN(len(things))]
	lines := func(file string) []string { return slices.Collect(strings.Lines(s.bucket.Read(s.t, file))) }
	anyFile := []string{private.TombstonesFile, private.OwnersFile, private.ContactsFile, private.ProfilesFile}[random.IntN(4)]
	choice := random.IntN(9)
	s.t.Log("edit", choice, "of", victim, anyFile)
	switch choice {
	case 0, 1:
		s.appendTo(private.TombstonesFile, tombstoneLine(victim.kind, victim.id))
	case 2:
		s.appendTo(private.TombstonesFile, tombstoneLine([]string{"claim", "withdrawal", "other"}[random.IntN(3)], victim.id))
	case 3: // a real signature, on another id
		signed := lines(private.TombstonesFile)
		mac := signature.FindString(signed[random.IntN(len(signed))])
		s.appendTo(private.TombstonesFile, strings.Replace(tombstoneLine(victim.kind, victim.id), "}", mac+"}", 1))
	case 4:
		s.appendTo(private.OwnersFile, mallorysLine(victim.id))
	case 5: // real signatures, on other owners
		for _, file := range []string{private.OwnersFile, private.ContactsFile} {
			s.bucket.Write(s.t, file, strings.ReplaceAll(s.bucket.Read(s.t, file), `"subject":"`, `"subject":"mallory","was":"`))
		}
	case 6:
		s.stripSignatures()
	case 7:
		s.bucket.Write(s.t, installationFile, "")
	default:
		rest := slices.DeleteFunc(lines(anyFile), func(line string) bool { return strings.Contains(line, victim.id) })
		s.bucket.Write(s.t, anyFile, strings.Join(rest, ""))
	}
	return choice <= 5
}

// GATEHOUSE_TEST_SEED runs other edits than the usual ones.
func TestAWriterToTheBucketTakesNothingAndDestroysNothingUnseen(t *testing.T) {
	t.Parallel()
	for i, open := range []func(testing.TB) db.Settings{testbed.SQLite, testbed.PostgreSQL} {
		seed := uint64(i)
		_, _ = fmt.Sscan(os.Getenv("GATEHOUSE_TEST_SEED"), &seed)
		t.Run(fmt.Sprint("seed ", seed, " on database ", i), func(t *testing.T) {
			t.Parallel()
			s, random := newSite(t, open(t)), rand.New(rand.NewPCG(seed, uint64(i)))
			s.expectAlarms()
			s.run(0, "people", "import", s.file(subscriber("unclaimed"), subscriber("claims")))
			s.call("root for claims", "ok", "ClaimLegacyAccount", `{"handle": "claims", "password": "password"}`)
			things := []belonging{{"person", s.idOf("unclaimed"), "root"}, {"person", s.idOf("claims"), "claims"}}
			for _, name := range []string{"ann", "bea"} {
				site, _ := s.As(name).DeploySite(t, "Hello")
				things = append(things, belonging{"deployment", site, name}, belonging{"person", s.create(name), name},
					belonging{"contact", s.createContact(name), name})
			}
			s.create("zoella")
			s.erase("ok", "zoella")
			starts := []func(){s.backUp(), s.backUpAsSecondRelease()}
			files := map[string]string{}
			for _, file := range append([]string{installationFile}, private.Files...) {
				files[file] = s.bucket.Read(t, file)
			}

			for range 12 {
				s.Stop(syscall.SIGTERM)
				madeUp := false
				for range 1 + random.IntN(3) {
					madeUp = tamper(s, random, things) // a later edit may have undone an earlier one
				}
				starts[random.IntN(len(starts))]()
				seen := s.alarms() > 0 || s.Stderr.Contains(`"level":"ERROR"`)
				want(t, "a made-up fact is seen", seen || !madeUp, true)
				for _, thing := range things {
					want(t, fmt.Sprint("mallory's access to ", thing), thing.readBy(s, "mallory").Code(), "permission_denied")
					if thing.kind == "deployment" {
						s.wantActive(thing.owner, thing.id)
					} else if thing.readBy(s, thing.owner).Code() != "ok" && !seen {
						t.Errorf("%v is gone, and nobody was told", thing)
					}
				}
				want(t, "mallory's export", len(s.mustExport("mallory").GetContacts()), 0)
				if t.Failed() {
					t.FailNow()
				}
				s.Stop(syscall.SIGTERM)
				for file, content := range files {
					s.bucket.Write(t, file, content)
				}
			}
		})
	}
}
