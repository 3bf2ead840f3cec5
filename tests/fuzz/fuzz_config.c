/* Any file either fails with a message or gives values within their limits. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/config/file.h"
#include "lib/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autoclose int fd = memfd_create("config", 0);
	struct error error = { 0 };
	struct config config;
	char path[32];

	if (fd_write_all(fd, data, size) < 0)
		abort();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (config_load(path, true, &config, &error) < 0)
		assert(error.message[0]);
	else
		assert(config.interval > 0 && config.cpu.frequency <= CONFIG_MAX_FREQUENCY &&
		       config.budget >= 0 && config_scale(&config, MIB) > 1);
	return 0;
}
