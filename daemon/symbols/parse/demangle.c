#include "daemon/symbols/parse/demangle.h"

#include <libiberty/demangle.h>

#include "lib/bytes.h"
#include "lib/hash.h"

/* libiberty keeps about 100 bytes on the stack for each byte of a mangled name. */
#define MANGLED_MAX_BYTES (32 * KIB)
/* A mangled name can stand for one that is exponentially longer. */
#define DEMANGLED_MAX_BYTES (4 * MIB)
#define ARGUMENT_BYTES_KEPT 40

static void append(const char *piece, size_t length, void *data)
{
	struct bytes *text = data;

	if (text->data.count < DEMANGLED_MAX_BYTES)
		bytes_put_raw(text, piece, length);
}

static bool demangle(const char *raw, size_t length, struct bytes *text)
{
	__autofree char *mangled = NULL;

	if (length > MANGLED_MAX_BYTES || !(skip_prefix(raw, "_Z") || skip_prefix(raw, "_R")))
		return false;
	mangled = strndup(raw, length);
	/* Rust's older names are valid C++ too, so it comes first. */
	if (mangled && rust_demangle_callback(mangled, DMGL_NO_OPTS, append, text))
		return true;
	text->data.count = 0;
	return mangled &&
	       cplus_demangle_v3_callback(mangled, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append, text);
}

/* Appends a text, or if it is long its first `kept` bytes and a hash that stands for the rest. */
static void put_shortened(struct bytes *out, const uint8_t *text, size_t length, size_t kept)
{
	char mark[sizeof("...#12345678")];

	if (length < kept + sizeof(mark)) {
		bytes_put_raw(out, text, length);
		return;
	}
	snprintf(mark, sizeof(mark), "...#%08x", (uint32_t)hash_bytes(text, length));
	bytes_put_raw(out, text, kept);
	bytes_put_raw(out, mark, strlen(mark));
}

/* Shortens what stands between each outermost pair of angle brackets. */
static void shorten_arguments(const uint8_t *text, size_t length, struct bytes *out)
{
	size_t depth = 0, copied = 0, opened = 0;

	for (size_t i = 0; i < length; i++) {
		if (text[i] == '<' && depth++ == 0) {
			opened = i + 1;
		} else if (text[i] == '>' && depth && text[i - 1] != '-' && --depth == 0) {
			bytes_put_raw(out, text + copied, opened - copied);
			put_shortened(out, text + opened, i - opened, ARGUMENT_BYTES_KEPT);
			copied = i;
		}
	}
	bytes_put_raw(out, text + copied, length - copied);
}

void symbol_display_name(const char *raw, char name[SYMBOL_NAME_MAX])
{
	/* Go has import paths such as "example.com/mod@v1" in its names. */
	size_t length = strcspn(raw, strchr(raw, '/') ? "" : "@");
	__cleanup(bytes_free) struct bytes full = { 0 }, shorter = { 0 }, cut = { 0 };
	const struct bytes *text = &full;

	if (!demangle(raw, length, &full)) {
		full.data.count = 0;
		bytes_put_raw(&full, raw, length);
	}
	if (full.data.count >= SYMBOL_NAME_MAX) {
		shorten_arguments(full.data.items, full.data.count, &shorter);
		put_shortened(&cut, shorter.data.items, shorter.data.count, SYMBOL_NAME_MAX - 32);
		text = &cut;
	}
	name[text->data.count] = '\0';
	if (text->data.count)
		memcpy(name, text->data.items, text->data.count);
}
