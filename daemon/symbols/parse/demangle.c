#include "daemon/symbols/parse/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Where binutils-devel has it on Fedora and Red Hat. */
#endif

#include "lib/bytes.h"
#include "lib/hash.h"

/* libiberty keeps about 100 bytes on the stack for each byte of a mangled name. */
#define MANGLED_MAX_BYTES (32 * KIB)
/* A mangled name can stand for one that is exponentially longer. */
#define DEMANGLED_MAX_BYTES (4 * MIB)
#define ARGUMENT_BYTES_KEPT 40
#define LAST_CODE_POINT 0x10ffff

struct output {
	struct bytes *text;
	jmp_buf too_long; /* libiberty has no other way to stop. */
	bool after_0x;
};

static bool is_too_long(const struct bytes *text)
{
	return text->data.count > DEMANGLED_MAX_BYTES || text->failed;
}

static void append_cplus(const char *piece, size_t length, void *data)
{
	struct output *output = data;

	if (is_too_long(output->text))
		longjmp(output->too_long, 1);
	bytes_put_raw(output->text, piece, length);
}

static void append_utf8(struct bytes *text, uint32_t code)
{
	static const uint8_t first[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	bytes_put_raw(text, &(uint8_t){ first[more] | code >> 6 * more }, 1);
	while (more--)
		bytes_put_raw(text, &(uint8_t){ 0x80 | (code >> 6 * more & 0x3f) }, 1);
}

/* Appends what one escape of Rust's legacy mangling stands for. Its length, or 0 if it is none. */
static size_t append_escape(struct bytes *text, const char *escape)
{
	static const char *const known[][2] = {
		{ "$SP$", "@" }, { "$BP$", "*" }, { "$RF$", "&" }, { "$LT$", "<" }, { "$GT$", ">" },
		{ "$LP$", "(" }, { "$RP$", ")" }, { "$C$", "," },  { "..", "::" },
	};
	unsigned long code;
	char *end;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (skip_prefix(escape, known[i][0])) {
			bytes_put_raw(text, known[i][1], strlen(known[i][1]));
			return strlen(known[i][0]);
		}
	}
	if (!skip_prefix(escape, "$u"))
		return 0;
	code = strtoul(escape + 2, &end, 16);
	if (*end != '$' || code < ' ' || code > LAST_CODE_POINT)
		return 0;
	append_utf8(text, (uint32_t)code);
	return (size_t)(end + 1 - escape);
}

/* `digits` are hexadecimal. */
static void append_decimal(struct bytes *text, const char *digits)
{
	char decimal[sizeof("340282366920938463463374607431768211455")];
	size_t at = sizeof(decimal);
	unsigned __int128 value = 0;

	for (; isxdigit((uint8_t)*digits); digits++)
		value = value << 4 |
			(isdigit((uint8_t)*digits) ? *digits - '0' : *digits - 'a' + 10);
	do
		decimal[--at] = (char)('0' + value % 10);
	while (value /= 10);
	bytes_put_raw(text, decimal + at, sizeof(decimal) - at);
}

/*
 * libiberty hands over two things as pieces of the mangled name: the rest of an identifier, from
 * the first escape that is not ASCII; and after "0x" a constant of over 64 bits, which it takes one
 * byte too late, and so with the underscore that ends it.
 */
static void append_rust(const char *piece, size_t length, void *data)
{
	struct output *output = data;
	struct bytes *text = output->text;

	if (is_too_long(text)) {
		/* A longer piece may be in memory that libiberty has yet to free. */
		if (length == 1)
			longjmp(output->too_long, 1);
		return;
	}
	if (output->after_0x && length > 16 && length <= 32) {
		text->data.count -= MIN(text->data.count, strlen("0x"));
		append_decimal(text, piece - (piece[length - 1] == '_'));
	} else if (length > 1 && piece[0] == '$') {
		for (size_t at = 0, used; at < length; at += used ?: 1) {
			used = append_escape(text, piece + at);
			bytes_put_raw(text, piece + at, !used);
		}
	} else {
		bytes_put_raw(text, piece, length);
	}
	output->after_0x = length == 2 && skip_prefix(piece, "0x");
}

/* Replaces `text`. False if the name is neither Rust nor C++, or stands for too long a one. */
static bool run_libiberty(const char *mangled, struct bytes *text)
{
	struct output output = { .text = text };

	if (setjmp(output.too_long))
		return false;
	/* Rust's older names are valid C++ too, so it comes first. */
	text->data.count = 0;
	if (rust_demangle_callback(mangled, DMGL_NO_OPTS, append_rust, &output))
		return !is_too_long(text);
	text->data.count = 0;
	return cplus_demangle_v3_callback(mangled, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append_cplus,
					  &output) &&
	       !is_too_long(text);
}

/*
 * In a Rust name, "FG" or "DG" and a number in base 62 declare that many lifetimes, and libiberty
 * counts through them, in places without a callback. Identifiers such as DGEMM_ look the same. So
 * where the number has several digits, G becomes a letter that only an identifier could hold there.
 */
static bool declares_many_lifetimes(const char *mangled, struct bytes *scratch)
{
	__autofree char *changed = strdup(mangled);

	if (!changed)
		return true;
	for (char *g = changed; (g = strchr(g + 1, 'G'));)
		if (strchr("FD", g[-1]) && isalnum((uint8_t)g[1]) && isalnum((uint8_t)g[2]))
			*g = 'H';
	return strcmp(changed, mangled) != 0 && !run_libiberty(changed, scratch);
}

static bool demangle(const char *raw, size_t length, struct bytes *text)
{
	bool rust_v0 = skip_prefix(raw, "_R");
	__autofree char *mangled = NULL;

	if (length > MANGLED_MAX_BYTES || !(rust_v0 || skip_prefix(raw, "_Z")))
		return false;
	mangled = strndup(raw, length);
	return mangled && !(rust_v0 && declares_many_lifetimes(mangled, text)) &&
	       run_libiberty(mangled, text);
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
