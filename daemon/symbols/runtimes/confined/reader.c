#include "daemon/symbols/runtimes/confined/reader.h"

#include "daemon/symbols/runtimes/php/php.h"
#include "daemon/symbols/runtimes/hotspot/hotspot.h"
#include "daemon/symbols/runtimes/python/python.h"
#include "daemon/symbols/runtimes/ruby/ruby.h"
#include "daemon/symbols/runtimes/v8/v8.h"

#define READS_FOR_ATTACH 100000
#define READS_FOR_QUESTION 10000

static const struct runtime_ops *const runtimes[RUNTIME_KIND_COUNT] = {
	[RUNTIME_PYTHON] = &python_runtime, [RUNTIME_JAVA] = &hotspot_runtime,
	[RUNTIME_RUBY] = &ruby_runtime,	    [RUNTIME_PHP] = &php_runtime,
	[RUNTIME_JAVASCRIPT] = &v8_runtime,
};

const struct runtime_ops *runtime_of_kind(uint64_t kind)
{
	return kind < RUNTIME_KIND_COUNT ? runtimes[kind] : NULL;
}

void runtime_inspect(Elf *elf, struct runtime_build *ret)
{
	struct image image;
	bool is_image = image_open(elf, &image) == 0;

	for (int kind = 0; is_image && kind < RUNTIME_KIND_COUNT; kind++) {
		*ret = (struct runtime_build){ .layout.kind = (uint64_t)kind };
		if (runtimes[kind] && runtimes[kind]->inspect(&image, ret))
			return;
	}
	*ret = (struct runtime_build){ 0 };
}

void runtime_answer(struct target *target, const struct runtime_build *build,
		    const struct reader_question *question, struct reader_answer *ret)
{
	target->reads_left = READS_FOR_QUESTION;
	target->failed = false;
	ret->size = 0;
	ret->found =
		runtime_of_kind(build->layout.kind)->name(target, build, question->words, ret) &&
		!target->failed;
	if (!ret->found)
		ret->size = 0;
}

int runtime_serve(int socket, int memory_fd)
{
	static struct reader_start start;
	static struct reader_answer answer;
	struct target target = { memory_fd, .reads_left = READS_FOR_ATTACH };
	struct reader_question questions[READER_QUESTIONS_MAX];
	struct runtime_layout for_jit = { 0 };
	const struct runtime_ops *runtime;
	ssize_t size;

	if (read(socket, &start, sizeof(start)) != sizeof(start))
		return -EPROTO;
	runtime = runtime_of_kind(start.build.layout.kind);
	target.base = start.base;
	if (!runtime || (runtime->attach && !runtime->attach(&target, &start.build)))
		return -EAGAIN;
	if (runtime->attach)
		for_jit = start.build.layout;
	if (write(socket, &for_jit, sizeof(for_jit)) < 0)
		return -errno;
	while ((size = read(socket, questions, sizeof(questions))) > 0) {
		for (size_t i = 0; i < (size_t)size / sizeof(*questions); i++) {
			runtime_answer(&target, &start.build, &questions[i], &answer);
			if (write(socket, &answer,
				  offsetof(struct reader_answer, frames) + answer.size) < 0)
				return -errno;
		}
	}
	return 0;
}
