// Gatehouse is the control API of a hosting platform.
//
// This package only parses the command line and prints results. Each command is a struct in a file of its
// own: kong fills its fields from flags and variables, and calls its Run method. Results go to stdout, and
// the log to stderr. The exit status is 0 for success, 1 if the command found problems, and 2 if it could
// not run.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/gatehouse/gatehouse/internal/private"
	"github.com/gatehouse/gatehouse/internal/server"
	"github.com/gatehouse/gatehouse/internal/terminal"
)

type commandLine struct {
	Demo    demoCommand    `cmd:"" help:"Try Gatehouse on loopback, with nothing to set up."`
	Serve   serveCommand   `cmd:"" help:"Run the service."`
	Migrate migrateCommand `cmd:"" help:"Bring the schema and the roles' privileges up to date, as the database's owner."`

	Deployments deploymentCommands `cmd:"" help:"Work on deployments, through the API."`
	Builds      buildCommands      `cmd:"" help:"List builds and read their logs, through the API."`
	Call        callCommand        `cmd:"" help:"Call any procedure, and print its answers as JSON."`
	Bill        billCommand        `cmd:"" help:"Print each owner's hours and quantities in a period, from the events."`

	Audit   auditCommands   `cmd:"" help:"Check, export and import the audit trail."`
	Module  moduleCommands  `cmd:"" help:"Work on modules."`
	API     apiCommands     `cmd:"" help:"Work on the files of guarded APIs."`
	Keys    keysCommands    `cmd:"" help:"Rotate the keys that seal secrets."`
	Private privateCommands `cmd:"" help:"Set up the bucket, and undo a bad write to it."`
	People  peopleCommands  `cmd:"" help:"Import people, and compare the database with the private store."`

	Completion kongplete.InstallCompletions `cmd:"" help:"Print what makes your shell complete commands and flags."`
	Version    kong.VersionFlag             `help:"Print the version."`
}

// errProblems ends a command that ran, and has reported what it found wrong.
var errProblems = errors.New("problems found")

const (
	exitProblems    = 1
	exitCouldNotRun = 2
)

func main() {
	// Stdout carries results and audit lines. Everything else goes to stderr.
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	switch err := run(); {
	case errors.Is(err, errProblems):
		os.Exit(exitProblems)
	case err != nil:
		fmt.Fprintln(os.Stderr, "gatehouse:", terminal.Text(explain(err).Error()))
		os.Exit(exitCouldNotRun)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	parser := newParser(ctx)
	kongplete.Complete(parser, kongplete.WithPredictor("procedure", complete.PredictSet(procedureNames()...)))
	args := takeArguments(parser)
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		return fmt.Errorf("%w (see --help)", err)
	}
	return command.Run()
}

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(&commandLine{}, append(settingSources(),
		kong.Name("gatehouse"),
		kong.Description("The control API of a hosting platform. Each setting is a flag and a variable, "+
			"and each secret can come from the file that VARIABLE_FILE names."),
		kong.Vars{"version": server.Version(), "private_files": strings.Join(private.Files, ",")},
		kong.PostBuild(expandLongHelp),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)...)
}
