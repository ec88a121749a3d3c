package main

import (
	"cmp"
	"os"

	"github.com/alecthomas/kong"
)

// longHelp has the texts that are too long for a tag, which names one as ${name}.
var longHelp = map[string]string{
	"retention": "How long events must be kept. 0 is for ever. " +
		"If unset, verify keeps its last run's, and import takes the one on record. Both are 365d at first.",
	"monitor_retention": "How long events must be kept. If unset, its last run's, or 365d.",
	"heads_file":        "Where each run records its head. The default is audit-heads.jsonl in the data folder.",
	"sink":              "A shell command that keeps the head, which it gets as a line of JSON on stdin.",
	"reseal": "Seal every secret with the first key, so that the other keys can be removed. " +
		"Servers may be running.",
	"module_folder": "A folder of modules, one module's folder, or one version's. " +
		"The default is GATEHOUSE_MODULES, or else the current folder.",
	"operator": "Who is running this, for the audit trail. " +
		"The default is SUDO_USER, or else the user's name.",

	"centrifugo_url":       "Centrifugo's address, without /api. Live updates are off unless it is set.",
	"api_key":              "Centrifugo's http_api.key.",
	"proxy_secret":         "What Centrifugo's proxies send in Gatehouse-Centrifugo-Secret.",
	"centrifugo_recheck":   "How often a connection or a subscription is authorized afresh, from 2s to 30s.",
	"storage_backend":      "Where personal data lives. Only SQLite has a default, filesystem.",
	"private_storage_path": "For filesystem. The default is private, in the data folder.",
	"private_timeout":      "How long a file may take to fetch or to put.",
	"private_lease":        "How long writers wait for one that died. At least 1s.",
	"s3_endpoint":          "The provider's address, without the bucket. The default is AWS.",
	"s3_region":            "The default is us-east-1, or without a key the AWS SDK's.",
	"s3_key_id":            "Without it, the AWS SDK finds a credential.",
	"s3_secret":            "The secret of that credential.",
	"s3_virtual_hosted":    "Put the bucket's name in the host, and not the path.",
	"s3_put_interval":      "The least time between two puts of a file.",
	"s3_conditions":        "For a provider that fails true conditions.",
	"s3_no_versioning":     "The provider has no versioning. A bad write can't be undone then.",
	"keep_events":          "How long events are kept. 0 is for ever. Unset, the one on record stays.",
	"witness_interval":     "The least time between two requests to a witness, by all replicas together. At most 5m.",
	"secret_keys":          "32 bytes each, in base64. The first seals, and all open.",
}

// expandLongHelp puts those texts in. As kong.Vars they would slow every start, since kong expands each of its
// variables once for each flag. Other names are left to kong, which refuses those that it doesn't know.
func expandLongHelp(parser *kong.Kong) error {
	text := func(name string) string { return cmp.Or(longHelp[name], "${"+name+"}") }
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		switch node := node.(type) {
		case *kong.Node:
			node.Help = os.Expand(node.Help, text)
		case *kong.Value:
			node.Help = os.Expand(node.Help, text)
		}
		return next(nil)
	})
}
