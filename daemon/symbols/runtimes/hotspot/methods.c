#include "daemon/symbols/runtimes/hotspot/methods.h"

#define HAS_LINE_TABLE 1
#define LINE_TABLE_LONG_ENTRY 0xff
#define CONST_METHOD_SIZE_MAX MIB
#define UNSIGNED5_FIRST_HIGH 192
#define METHOD_NAME_SIZE 192

static uint8_t next_byte(struct number_stream *stream)
{
	return stream->at < stream->end ? *stream->at++ : 0;
}

/* A low byte ends a number. From 20 no byte is 0, and each counts one less. */
uint32_t number_stream_next(struct number_stream *stream)
{
	uint32_t sum = 0;

	for (int i = 0; i < 5; i++) {
		uint32_t byte = next_byte(stream);

		sum += (byte - (byte && stream->major >= 20)) << 6 * i;
		if (byte < UNSIGNED5_FIRST_HIGH)
			break;
	}
	return sum;
}

static uint32_t next_signed(struct number_stream *stream)
{
	uint32_t number = number_stream_next(stream);

	return number >> 1 ^ -(number & 1);
}

/* The table follows the bytecode. Each entry moves the index and the line, in any direction. */
static uint32_t find_line(struct target *target, const struct jvm *jvm, uint64_t method,
			  uint32_t wanted)
{
	const uint64_t *at = jvm->at;
	uint64_t start = at[CONST_METHOD_SIZE] +
			 TARGET_GET(uint16_t, target, method + at[CONST_METHOD_CODE_SIZE]);
	uint64_t size =
		8ULL * TARGET_GET(uint32_t, target, method + at[CONST_METHOD_WORDS]) - start;
	__autofree uint8_t *table =
		target_copy(target, method + start, size, CONST_METHOD_SIZE_MAX);
	struct number_stream stream = { table, table ? table + size : NULL, jvm->major };
	uint32_t index = 0, line = 0, best_index = 0, best_line = 0;

	for (uint8_t entry; (entry = next_byte(&stream));) {
		index += entry == LINE_TABLE_LONG_ENTRY ? next_signed(&stream) : entry >> 3;
		line += entry == LINE_TABLE_LONG_ENTRY ? next_signed(&stream) : entry & 7;
		if (index == wanted)
			return line;
		if (index < wanted && index >= best_index) {
			best_index = index;
			best_line = line;
		}
	}
	return best_line;
}

/* A symbol is in Java's modified UTF-8, which has no NUL. */
static bool read_symbol(struct target *target, const struct jvm *jvm, uint64_t symbol, char *text,
			size_t size)
{
	size_t length = TARGET_GET(uint16_t, target, symbol + jvm->at[NAME_LENGTH]);

	length = MIN(length, size - 1);
	text[length] = '\0';
	return target_read(target, symbol + jvm->at[NAME_TEXT], text, length) && length &&
	       strlen(text) == length;
}

/* Reads the symbol whose index in the constant pool is at an address. */
static bool read_constant(struct target *target, const struct jvm *jvm, uint64_t pool,
			  uint64_t index_at, char *text, size_t size)
{
	uint16_t index = TARGET_GET(uint16_t, target, index_at);
	uint64_t slot = pool + jvm->at[POOL_SIZE] + index * sizeof(uint64_t);

	return index && index < TARGET_GET(uint32_t, target, pool + jvm->at[POOL_LENGTH]) &&
	       read_symbol(target, jvm, target_word(target, slot), text, size);
}

/* A hidden class ends with its address, and to 20 a lambda's has a serial number before that. */
static void class_name_make_stable(char *name)
{
	static const char lambda_mark[] = "$$Lambda";
	char *address = strstr(name, "+0x"), *lambda;

	if (address)
		*address = '\0';
	lambda = strstr(name, lambda_mark);
	if (lambda) {
		lambda += strlen(lambda_mark);
		if (lambda[strspn(lambda, "$0123456789")] == '\0')
			*lambda = '\0';
	}
}

bool method_add_frame(struct target *target, const struct jvm *jvm, uint64_t method, int32_t index,
		      struct reader_answer *answer)
{
	char class_name[FRAME_NAME_SIZE - METHOD_NAME_SIZE], own_name[METHOD_NAME_SIZE];
	char name[FRAME_NAME_SIZE], file[FRAME_FILE_SIZE];
	const uint64_t *at = jvm->at;
	uint64_t pool = target_word(target, method + at[CONST_METHOD_POOL]);
	uint64_t class = target_word(target, pool + at[POOL_CLASS]);
	const char *slash;
	size_t package;
	uint32_t line = 0;

	if (!read_symbol(target, jvm, target_word(target, class + at[CLASS_NAME]), class_name,
			 sizeof(class_name)) ||
	    !read_constant(target, jvm, pool, method + at[CONST_METHOD_NAME], own_name,
			   sizeof(own_name)))
		return false;
	class_name_make_stable(class_name);
	/* A class knows only its file's last name, and by custom the package gives the folders. */
	slash = strrchr(class_name, '/');
	package = slash ? (size_t)(slash + 1 - class_name) : 0;
	memcpy(file, class_name, package);
	if (!read_constant(target, jvm, pool, (jvm->major >= 15 ? pool : class) + at[SOURCE_FILE],
			   file + package, sizeof(file) - package))
		file[0] = '\0';
	if (TARGET_GET(uint16_t, target, method + at[CONST_METHOD_FLAGS]) & HAS_LINE_TABLE)
		line = find_line(target, jvm, method, (uint32_t)MAX(index, 0));
	snprintf(name, sizeof(name), "%s.%s", class_name, own_name);
	for (char *separator = name; (separator = strchr(separator, '/'));)
		*separator = '.';
	/* The walk passes this one by once a virtual thread has yielded. */
	if (!streq(name, "jdk.internal.vm.Continuation.enterSpecial"))
		answer_add(answer, name, file, line);
	return true;
}
