#include "daemon/symbols/runtimes/php/frames.h"

#include "include/bpf/runtimes/php.h"

#define STRING_MAX_BYTES (8 * KIB)
#define KNOWN_FUNCTIONS 2048

struct names {
	char name[FRAME_NAME_SIZE], file[FRAME_FILE_SIZE];
};

/*
 * Without opcache, PHP frees a request's functions when the request ends. A function that has been
 * read once is kept here, to name its other lines and its copies in later requests.
 */
static struct known_function {
	uint64_t identity;
	char *name, *file;
} known_functions[KNOWN_FUNCTIONS];

/* PHP's own hash of a string. */
static uint64_t hash_of(const char *text, uint64_t length)
{
	uint64_t hash = 5381;

	for (uint64_t i = 0; i < length; i++)
		hash = hash * 33 + (uint64_t)(int64_t)text[i];
	return hash | 1ULL << 63;
}

/*
 * Copies a string's text, up to a NUL, and returns what BPF takes as its hash. That is made from
 * the text, because a string that has been freed may keep its hash after losing its text.
 */
static uint64_t read_string(struct target *target, uint64_t string, char *text, size_t size)
{
	uint64_t length = target_word(target, string + PHP_STRING_LENGTH), part;
	/* PHP ends the text with a NUL, and pads it to a whole word. */
	__autofree char *bytes =
		target_copy(target, string + PHP_STRING_TEXT,
			    MIN(length, STRING_MAX_BYTES) / 8 * 8 + 8, STRING_MAX_BYTES);

	text[0] = '\0';
	if (!bytes)
		return 0;
	snprintf(text, size, "%.*s", (int)length, bytes);
	if (target_word(target, string + PHP_STRING_HASH))
		return hash_of(bytes, length);
	memcpy(&part, bytes + php_unhashed_offset(length), sizeof(part));
	return runtime_check_add(length, part);
}

/* Returns the check value of what it has read. */
static uint64_t read_function(struct target *target, const struct php_layout *layout,
			      uint64_t function, bool has_file, struct names *ret)
{
	uint64_t class = target_word(target, function + PHP_FUNCTION_CLASS);
	uint64_t file_hash = 0, class_hash = 0, name_hash;
	char *name = ret->name;

	if (has_file)
		file_hash = read_string(target,
					target_word(target, function + layout->function_count +
								    layout->function_file),
					ret->file, sizeof(ret->file));
	if (class) {
		class_hash = read_string(target, target_word(target, class + PHP_CLASS_NAME), name,
					 sizeof(ret->name) / 2);
		name = stpcpy(strchr(name, '\0'), "::");
	}
	name_hash = read_string(target, target_word(target, function + PHP_FUNCTION_NAME), name,
				sizeof(ret->name) - (size_t)(name - ret->name));
	return php_check(file_hash, name_hash, class_hash);
}

/* The same for code that has no name of its own, and is named after its file. */
static uint64_t read_file(struct target *target, uint64_t string, union php_identity identity,
			  struct names *ret)
{
	uint64_t hash = read_string(target, string, ret->file, sizeof(ret->file));
	const char *slash = strrchr(ret->file, '/'), *base = slash ? slash + 1 : ret->file;

	if (identity.kind == PHP_CLOSURE)
		snprintf(ret->name, sizeof(ret->name), "{closure:%.*s:%u}", NAME_MAX, base,
			 (unsigned int)identity.first_line);
	else if (identity.kind == PHP_INCLUDED_FILE)
		snprintf(ret->name, sizeof(ret->name), "{file:%.*s}", NAME_MAX, base);
	else
		strcpy(ret->name, "{main}");
	return php_check(hash, 0, 0);
}

static void keep(struct known_function *known, uint64_t identity, const struct names *names)
{
	free(known->name);
	free(known->file);
	*known = (struct known_function){ identity, strdup(names->name), strdup(names->file) };
}

bool php_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
	      struct reader_answer *answer)
{
	const struct php_layout *layout =
		RUNTIME_WORDS_AS(const struct php_layout, build->layout.words);
	const union php_place place = { words[0] };
	const union php_identity identity = { words[1] };
	struct known_function *known =
		&known_functions[runtime_check_add(0, identity.word) % KNOWN_FUNCTIONS];
	uint64_t address = 8 * (uint64_t)place.address_in_words, check;
	struct names names = { 0 };

	if (known->identity == identity.word && known->name && known->file) {
		answer_add(answer, known->name, known->file, place.line);
		return true;
	}
	if (identity.kind == PHP_BUILT_IN || identity.kind == PHP_FUNCTION)
		check = read_function(target, layout, address, identity.kind == PHP_FUNCTION,
				      &names);
	else
		check = read_file(target, address, identity, &names);
	if (target->failed || check != identity.check)
		return false;
	keep(known, identity.word, &names);
	answer_add(answer, names.name, names.file, place.line);
	return true;
}
