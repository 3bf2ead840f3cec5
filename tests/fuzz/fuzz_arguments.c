/* Whatever the arguments, the one that may be stored is a whole word's end, and follows no code. */
#include <assert.h>

#include "daemon/model/command_line.h"
#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is a program's name, a NUL, and its arguments. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *program = (const char *)data, *end = program + size,
		   *nul = memchr(data, 0, size);
	char command[COMMAND_SIZE];
	struct argument argument;

	if (!nul)
		return 0;
	argument = command_line_argument(program, nul + 1, (size_t)(end - nul - 1));
	command_format(command, program, argument);
	if (argument.kind != ARGUMENT_FILE && argument.kind != ARGUMENT_NAME) {
		assert(strncmp(command, program, COMMAND_SIZE - 1) == 0);
		return 0;
	}
	assert(program_is_runtime(program));
	assert(argument.text > nul + 1 + strlen(nul + 1) &&
	       memchr(argument.text, 0, (size_t)(end - argument.text)));
	assert(argument.kind == ARGUMENT_FILE || !strpbrk(argument.text, " =:@"));
	for (const char *word = nul + 2 + strlen(nul + 1); word < argument.text;
	     word += strlen(word) + 1)
		assert(!streq(word, "-c") && !streq(word, "-e") && !streq(word, "-s") &&
		       !streq(word, "-"));
	return 0;
}
