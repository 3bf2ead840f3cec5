#include "cli/render/runtimes.h"

struct sentence describe_runtime(const json_t *runtime)
{
	const char *version = json_text(runtime, "version"), *path = json_text(runtime, "path");
	struct sentence sentence;

	snprintf(sentence.text, sizeof(sentence.text), "%s%s%s%s%.200s%s%s",
		 json_text(runtime, "name"), *version ? " " : "", version, *path ? " in " : "",
		 path, runtime_is_read(runtime) ? "" : " has only native frames: ",
		 json_text(runtime, "unsupported"));
	return sentence;
}
