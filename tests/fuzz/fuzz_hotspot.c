/*
 * HotSpot's reader survives any memory and any layout, since the process supplies both. The input
 * is a `struct input`, and all of it is also the process's memory from address 0.
 */
#include <sys/mman.h>

#include "daemon/symbols/runtimes/confined/reader.h"
#include "daemon/symbols/runtimes/hotspot/structs.h"
#include "lib/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small numbers, so that most addresses lie in the input. */
struct input {
	uint8_t major, address, word, symbols[SYMBOL_COUNT], at[JVM_FIELD_COUNT];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct runtime_build build = { .layout.kind = RUNTIME_JAVA };
	struct jvm *jvm = RUNTIME_WORDS_AS(struct jvm, build.reader_words);
	__autoclose int memory_fd = memfd_create("memory", 0);
	struct target target = { .memory_fd = memory_fd };
	const struct input *input = (const void *)data;
	static struct reader_answer answer;

	if (size < sizeof(*input) || fd_write_all(memory_fd, data, size) < 0 ||
	    ftruncate(memory_fd, MAX(size, 128 * KIB)) < 0)
		return 0;
	jvm->major = input->major % 32;
	for (size_t i = 0; i < SYMBOL_COUNT; i++)
		jvm->symbols[i] = input->symbols[i];
	for (size_t i = 0; i < JVM_FIELD_COUNT; i++)
		jvm->at[i] = input->at[i];
	runtime_answer(&target, &build,
		       &(struct reader_question){ { input->address, input->word } }, &answer);
	target.reads_left = 100;
	jvm_read_tables(&target, jvm);
	return 0;
}
