/* Any perf map names an address only by an entry that starts at or before it. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/symbols/parse/perfmap.h"
#include "lib/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t addresses[] = { 0, 0x1000, 0x1080, 0x7f0000001000, UINT64_MAX };
	__cleanup(records_free) struct records questions = { 0 }, answers = { 0 };
	__cleanup(bytes_free) struct bytes out = { 0 };
	__autoclose int out_fd = memfd_create("answers", 0);
	int fd = memfd_create("map", 0);

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		if (vec_push(&questions.list, (struct record){ .offset = addresses[i] }) < 0)
			abort();
	if (fd_write_all(fd, data, size) < 0 || perf_map_answer(fd, 0, &questions, &out) < 0 ||
	    records_write(&out, out_fd) < 0 || records_read(out_fd, SIZE_MAX, &answers) < 0)
		abort();
	vec_foreach(answer, &answers.list)
		assert(answer->index < ARRAY_SIZE(addresses) &&
		       answer->start <= addresses[answer->index] && !strchr(answer->name, '\n'));
	return 0;
}
