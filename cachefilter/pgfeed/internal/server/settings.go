package server

// settings override any that the DSN, role or database has. They are sent as
// start-up options, since a SET would stay behind on a pooler's connection.
var settings = map[string]string{
	"cuckoocache.direct": "on", // shows that no pooler dropped these

	// A scan, or the wait for a slot, takes as long as it takes.
	"statement_timeout": "0",
	"lock_timeout":      "0",

	// But the server does not wait for the feed to send, or to read.
	"idle_in_transaction_session_timeout": PausePatience.String(),
	"tcp_user_timeout":                    PausePatience.String(),

	// The server drops the slot of a host that vanished within a minute.
	"tcp_keepalives_idle":     "30",
	"tcp_keepalives_interval": "10",
	"tcp_keepalives_count":    "3",
	"wal_sender_timeout":      "30s",

	// These shape the text of a value, so a key keeps its spelling, and two values
	// that differ never look alike.
	"datestyle":             "ISO",
	"intervalstyle":         "postgres",
	"timezone":              "UTC",
	"extra_float_digits":    "3",
	"bytea_output":          "hex",
	"lc_monetary":           "C",
	"quote_all_identifiers": "off",

	"row_security":                  "off",   // fail rather than hide rows
	"synchronous_commit":            "local", // a barrier's commit flushes, and waits for no standby
	"default_transaction_isolation": `read\ committed`,
	"plan_cache_mode":               "force_generic_plan",
	"jit":                           "off",
}
