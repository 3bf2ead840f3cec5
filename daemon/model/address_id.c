#include "daemon/model/address_id.h"

#include <fcntl.h>
#include <sys/random.h>

#include "lib/file.h"
#include "lib/log.h"

#define KEY_FILE "lock-key"

int address_key_load(const char *state_dir, struct address_key *ret)
{
	__autoclose int directory = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__autoclose int fd =
		openat(directory, KEY_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd >= 0 && pread(fd, ret, sizeof(*ret), 0) == sizeof(*ret))
		return 0;
	if (getrandom(ret, sizeof(*ret), GRND_INSECURE) < 0)
		return -errno;
	if (fd < 0 || fd_write_all(fd, ret, sizeof(*ret)) < 0)
		log_warning("cannot write %s/" KEY_FILE ", so locks get new ids at each start",
			    state_dir);
	return 0;
}

static uint64_t rotate(uint64_t value, unsigned int bits)
{
	return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[static 4], unsigned int rounds)
{
	while (rounds--) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

/* SipHash-2-4 of the eight bytes of the address, least significant first. */
uint64_t address_id(const struct address_key *key, uint64_t scope, uint64_t address)
{
	const uint64_t blocks[] = { address, (uint64_t)sizeof(address) << 56 };
	uint64_t v[] = {
		key->word[0] ^ UINT64_C(0x736f6d6570736575),
		key->word[1] ^ scope ^ UINT64_C(0x646f72616e646f6d),
		key->word[0] ^ UINT64_C(0x6c7967656e657261),
		key->word[1] ^ scope ^ UINT64_C(0x7465646279746573),
	};

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		v[3] ^= blocks[i];
		sip_rounds(v, 2);
		v[0] ^= blocks[i];
	}
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}
