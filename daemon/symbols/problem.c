/* The words and the remedies for missing names. */
#include "daemon/symbols/problem.h"

static const struct {
	const char *word, *remedy;
} problems[PROBLEM_COUNT] = {
	[PROBLEM_NONE] = { "", "" },
	[PROBLEM_STRIPPED] = { "stripped", "install its debug package, or run `profctl symbols "
					   "fetch`; past samples get their names too" },
	[PROBLEM_NO_SYMBOL] = { "no-symbol", "no symbol covers this code; give functions in "
					     "assembly a .type and a .size" },
	[PROBLEM_PENDING] = { "pending", "the file had not been read yet; ask again shortly" },
	[PROBLEM_GONE] = { "gone", "the file was removed or changed, and its process had ended, "
				   "before it could be opened; keep it a moment longer" },
	[PROBLEM_UNRESPONSIVE] = { "unresponsive",
				   "the file did not answer in time; check its mount, or raise "
				   "`timeout` under [symbols]" },
	[PROBLEM_DAMAGED] = { "damaged", "the file could not be parsed; check it with readelf" },
	[PROBLEM_TOO_LARGE] = { "too-large",
				"its symbols do not fit the helper or the cache; raise "
				"`memory` and `store` in profd's configuration" },
	[PROBLEM_NOT_ELF] = { "not-elf", "the file is not ELF, so it has no symbols to read" },
	[PROBLEM_OTHER_VDSO] = { "32-bit-vdso", "the vDSO of 32-bit programs is not read" },
	[PROBLEM_NO_SPACE] = { "no-space", "the cache could not be written; free some space in "
					   "profd's state directory" },
	[PROBLEM_NO_HELPER] = { "no-helper", "the helper process could not run; see profd's log" },
	[PROBLEM_NO_PERF_MAP] = { "no-perf-map",
				  "profd reads the runtimes that it knows from just after it meets them; "
				  "have any other write /tmp/perf-PID.map, as with `node --perf-basic-prof` or `java -XX:+UnlockDiagnosticVMOptions "
				  "-XX:+DumpPerfMapAtExit`, or run `jcmd PID Compiler.perfmap` now" },
	[PROBLEM_NOT_IN_PERF_MAP] = { "not-in-perf-map",
				      "the runtime's perf map did not list this code" },
	[PROBLEM_HIDDEN] = { "hidden", "kernel addresses are hidden; set kernel.kptr_restrict to 1 "
				       "or 0, and give profd CAP_SYSLOG" },
	[PROBLEM_UNKNOWN_CODE] = { "unknown-code", "no file or kernel symbol was known at this "
						   "address, so nothing can name it" },
};

const char *problem_word(enum problem problem)
{
	return problems[problem].word;
}

static enum problem problem_from_word(const char *word)
{
	for (enum problem problem = PROBLEM_NONE + 1; problem < PROBLEM_COUNT; problem++)
		if (streq(problems[problem].word, word))
			return problem;
	return PROBLEM_NO_SYMBOL;
}

const char *problem_remedy(enum problem problem)
{
	return problems[problem].remedy;
}

enum problem frame_problem(const struct dict *dict, uint32_t frame)
{
	const struct frame *it = dict_frame(dict, frame);

	if (frame == FRAME_UNKNOWN)
		return PROBLEM_UNKNOWN_CODE;
	if (it->symbol)
		return PROBLEM_NONE;
	return problem_from_word(dict_string(dict, dict_object(dict, it->object)->problem));
}
