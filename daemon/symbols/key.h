/*
 * What identifies code for longer than a boot. Objects are stored under these keys:
 *
 *   file:FILE_KEY:PATH          a file, or with the path "[vdso]" the vDSO
 *   code:BOOT_ID:ID:            a file that had not been read when it was stored
 *   anon:BOOT_ID:ID:GENERATION  anonymous memory; the generation counts reuses of an address
 *   kernel:BUILD_ID             module:NAME:BUILD_ID             stub:SYMBOL
 */
#pragma once

#include <inttypes.h>

#include "lib/util.h"

#define FILE_PREFIX "file:"
#define CODE_PREFIX "code:"
#define JIT_PREFIX "anon:"
#define KERNEL_PREFIX "kernel:"
#define MODULE_PREFIX "module:"
#define STUB_PREFIX "stub:"
#define VDSO_NAME "[vdso]"

#define BUILD_ID_MAX_BYTES 32
#define BUILD_ID_SIZE (2 * BUILD_ID_MAX_BYTES + 1)
#define DIGEST_BYTES 12
#define DIGEST_SIZE (2 * DIGEST_BYTES + 1)
#define FILE_KEY_SIZE 136

/*
 * A build id alone will not do: anybody can forge one, and a stripped copy shares it. The digests
 * come from the opener, not from a parser. All fields are hexadecimal; as text, dashes join them.
 */
struct file_key {
	char build_id[BUILD_ID_SIZE]; /* May be empty. */
	char digest[DIGEST_SIZE];
	/*
	 * Set if the names must not reach other copies: the digest of a debug file that root did
	 * not provide, or else the file's code id, which is shorter, if a reused parser read them.
	 */
	char variant[DIGEST_SIZE];
	/*
	 * Address less offset, if that is the same for all of the code. With it, a debug file names
	 * history even when the file itself is gone.
	 */
	char bias[17];
};

static inline bool file_key_has_debug_file(const struct file_key *key)
{
	return strlen(key->variant) == DIGEST_SIZE - 1;
}

struct key_text {
	char text[FILE_KEY_SIZE];
};

struct key_text file_key_format(const struct file_key *key);
/* Reads a key from the start of untrusted text. Returns what follows it, or NULL. */
const char *file_key_parse(const char *text, struct file_key *ret);
/* The same for an object's whole key. False if it is not that of a file. */
bool file_key_of_object(const char *object_key, struct file_key *ret);

/* `text` has room for two digits a byte and a NUL. */
void hex_encode(const void *bytes, size_t size, char *text);
/* Copies up to `size` - 1 lower-case digits. Returns what follows them. */
const char *hex_copy(const char *text, char *copy, size_t size);
