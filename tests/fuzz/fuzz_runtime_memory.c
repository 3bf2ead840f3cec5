/*
 * A reader survives any memory, with the layout of each of Debian's runtimes, and the daemon
 * survives any answer. The input is a question, and then the process's memory from address 0.
 */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "daemon/symbols/parse/elf.h"
#include "daemon/symbols/runtimes/confined/reader.h"
#include "daemon/symbols/runtimes/name_cache.h"
#include "lib/file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const files[] = {
	"/usr/bin/python3",
	"/usr/bin/php",
	"/usr/lib/*/libruby-3.*.so.*",
	"/usr/{lib/*/libnode.so.*,bin/node}",
};

static struct runtime_build builds[ARRAY_SIZE(files)];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		__cleanup(globfree) glob_t found = { 0 };
		__autoclose int fd = glob(files[i], GLOB_BRACE, NULL, &found) == 0
					     ? open(found.gl_pathv[0], O_RDONLY)
					     : -1;
		__cleanup(elf_endp) Elf *elf = elf_from_fd(fd);

		runtime_inspect(elf, &builds[i]);
		if (!builds[i].layout.kind || builds[i].unsupported[0]) {
			fprintf(stderr, "%s is needed, and is not a known runtime\n", files[i]);
			abort();
		}
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(name_cache_free) struct name_cache cache = { .limit = MIB };
	__autoclose int memory_fd = memfd_create("memory", 0);
	struct source_frame frames[INLINED_MAX];
	static struct reader_answer answer;
	struct reader_question question;

	if (size < sizeof(question) || fd_write_all(memory_fd, data, size) < 0)
		return 0;
	memcpy(&question, data, sizeof(question));
	for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
		const struct runtime_ops *runtime = runtime_of_kind(builds[i].layout.kind);
		struct target target = { memory_fd, .reads_left = 1000 };
		struct runtime_build build = builds[i];

		if (runtime->attach)
			runtime->attach(&target, &build);
		runtime_answer(&target, &build, &question, &answer);
		name_cache_add(&cache, i, &answer);
	}
	answer.found = true;
	answer.size = (uint32_t)MIN(size, sizeof(answer.frames));
	memcpy(answer.frames, data, answer.size);
	name_cache_add(&cache, 0, &answer);
	name_cache_get(&cache, 0, frames);
	return 0;
}
