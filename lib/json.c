#include "lib/json.h"

#include <malloc.h>
#include <setjmp.h>

#include "lib/text.h"

/* jansson's allocator takes no argument to carry these. */
static _Thread_local uint64_t failures;
static _Thread_local jmp_buf *parsing;
static _Thread_local json_meter_fn meter;
static _Thread_local void *meter_data;

/* With the allocator's own word. */
static ssize_t bytes_of(void *memory)
{
	return (ssize_t)(malloc_usable_size(memory) + sizeof(size_t));
}

static void *watched_malloc(size_t size)
{
	void *memory = malloc(size);

	if (memory && meter && !meter(meter_data, bytes_of(memory)))
		free(TAKE(memory));
	failures += !memory;
	/* The lexer would read past a token that it failed to save; leaking is the lesser harm. */
	if (!memory && parsing)
		longjmp(*parsing, 1);
	return memory;
}

static void watched_free(void *memory)
{
	if (memory && meter)
		meter(meter_data, -bytes_of(memory));
	free(memory);
}

void json_watch_allocations(void)
{
	json_set_alloc_funcs(watched_malloc, watched_free);
}

void json_set_meter(json_meter_fn function, void *data)
{
	meter = function;
	meter_data = data;
}

uint64_t json_failed_allocations(void)
{
	return failures;
}

int json_parse(const char *text, size_t length, json_t **ret)
{
	jmp_buf escape;
	json_t *parsed;

	if (setjmp(escape)) {
		parsing = NULL;
		return -ENOMEM;
	}
	parsing = &escape;
	parsed = json_loadb(text, length, 0, NULL);
	parsing = NULL;
	if (!parsed)
		return -EBADMSG;
	*ret = parsed;
	return 0;
}

json_t *json_clean_string(const char *text)
{
	__autofree char *clean = text_clean(text, strlen(text));

	failures += !clean;
	return json_string(clean);
}

void json_join(char *text, size_t size, const json_t *words)
{
	for (size_t i = 0; i < json_array_size(words); i++) {
		size_t length = strlen(text);

		snprintf(text + length, size - length, "%s%s", i ? "," : "",
			 json_string_value(json_array_get(words, i)) ?: "");
	}
}
