#include "daemon/store/version1.h"

#include <pthread.h>
#include <sys/random.h>

#include "daemon/model/address_id.h"
#include "lib/text.h"

static struct address_key key;

static void draw_key(void)
{
	if (getrandom(&key, sizeof(key), GRND_INSECURE) != sizeof(key))
		abort();
}

uint64_t version1_hide_address(uint64_t scope, uint64_t address)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, draw_key);
	return address_id(&key, scope, address) >> 24;
}

uint32_t version1_add_name(struct dict *dict, const char *name, size_t length)
{
	__autofree char *copy = strndup(name, length);

	dict->failed |= !copy;
	if (!copy)
		return 0;
	text_remove_addresses(copy);
	return dict_add_string(dict, copy);
}

void version1_hide_label_addresses(struct dict *dict, struct labels *labels)
{
	const char *caller;
	char *rest;
	unsigned long pid;

	if (!labels->value[LABEL_LOCK])
		return;
	pid = strtoul(dict_string(dict, labels->value[LABEL_LOCK]), &rest, 10);
	if (skip_prefix(rest, ":0x"))
		labels->value[LABEL_LOCK] = dict_add_format(
			dict, "%lu:#%08x", pid,
			(uint32_t)version1_hide_address(pid, strtoull(rest + 1, NULL, 16)));
	caller = dict_string(dict, labels->value[LABEL_CALLER]);
	if (skip_prefix(caller, "[jit+0x"))
		labels->value[LABEL_CALLER] = dict_add_string(dict, "[jit]");
	else if (strstr(caller, "0x"))
		labels->value[LABEL_CALLER] = version1_add_name(dict, caller, strlen(caller));
}
