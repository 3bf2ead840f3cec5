#include "daemon/collect/machine/devices.h"

#include "lib/file.h"

/* The kernel gives a disk's times as 32 bits of milliseconds. */
#define DISK_TIME_WRAP_NS ((UINT64_C(1) << 32) * NS_PER_MS)
#define DISK_TIMES (FIELD_BIT(DISK_BUSY_NS) | FIELD_BIT(DISK_READ_NS) | FIELD_BIT(DISK_WRITE_NS))

/* Devices keep their order, so the search starts after the one that was found last. */
static const struct known_device *find_known(const struct device_table *table, const char *name,
					     size_t *next)
{
	for (size_t i = 0; i < table->known.count; i++) {
		size_t at = (*next + i) % table->known.count;

		if (streq(table->known.items[at].last.name, name)) {
			*next = at + 1;
			return &table->known.items[at];
		}
	}
	return NULL;
}

/* False if the device did nothing. One whose counters fell is a new one of the same name. */
static bool find_gain(enum device_kind kind, const uint64_t *last, const uint64_t *now,
		      uint64_t *gain)
{
	uint64_t wrapping = kind == DEVICE_DISK ? DISK_TIMES : 0;
	bool replaced = false, any = false;

	for (size_t i = 0; i < DEVICE_FIELD_COUNT; i++)
		replaced |= now[i] < last[i] && !(wrapping & FIELD_BIT(i));
	for (size_t i = 0; i < DEVICE_FIELD_COUNT; i++) {
		gain[i] = replaced ? now[i]
				   : now[i] - last[i] + (now[i] < last[i] ? DISK_TIME_WRAP_NS : 0);
		any |= gain[i] != 0;
	}
	return any;
}

/* Only whole disks are in /sys/block, where a "/" in a name is a "!". */
static void examine_disk(const struct device_table *table, struct known_device *disk)
{
	char path[PATH_MAX], name[sizeof(disk->last.name)];
	size_t length;

	memcpy(name, disk->last.name, sizeof(name));
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '!';
	length = (size_t)snprintf(path, sizeof(path) - sizeof("/dm/name"), "%s/%s",
				  table->block_dir, name);
	disk->examined = true;
	disk->partition = length >= sizeof(path) - sizeof("/dm/name") || access(path, F_OK) < 0;
	if (disk->partition)
		return;
	memcpy(path + length, "/dm/name", sizeof("/dm/name"));
	file_read_line(path, disk->mapped_name, sizeof(disk->mapped_name));
}

static int compare_activity(const void *left, const void *right, void *kind)
{
	const uint64_t *a = ((const struct device *)left)->value,
		       *b = ((const struct device *)right)->value;

	if (*(const enum device_kind *)kind == DEVICE_DISK)
		return COMPARE(b[DISK_BUSY_NS], a[DISK_BUSY_NS]);
	return COMPARE(b[INTERFACE_RECEIVED_BYTES] + b[INTERFACE_SENT_BYTES],
		       a[INTERFACE_RECEIVED_BYTES] + a[INTERFACE_SENT_BYTES]);
}

static void sum_least_busy(struct device_table *table, struct interval *interval)
{
	struct device *rows = interval->devices[table->kind].items, *other;
	size_t *count = &interval->devices[table->kind].count;

	if (*count <= table->most_rows)
		return;
	qsort_r(rows, *count, sizeof(*rows), compare_activity, &table->kind);
	other = &rows[table->most_rows - 1];
	other->name = dict_add_string(interval->dict, "[other]");
	other->detail = 0;
	for (; *count > table->most_rows; --*count)
		readings_add(&device_readings[table->kind], other->value, rows[*count - 1].value);
}

static int add_gain(struct device_table *table, struct known_device *device,
		    const struct device_reading *now, struct interval *interval)
{
	struct device row = { 0 };

	if (!find_gain(table->kind, device->last.value, now->value, row.value))
		return 0;
	if (table->kind == DEVICE_DISK && !device->examined)
		examine_disk(table, device);
	if (device->partition)
		return 0;
	row.name = dict_add_string(interval->dict, now->name);
	row.detail = dict_add_string(interval->dict, device->mapped_name);
	return vec_push(&interval->devices[table->kind], row);
}

int device_table_update(struct device_table *table, const char *text, struct interval *interval)
{
	__typeof__(table->known) present = { 0 };
	struct device_reading now;
	size_t next = 0;
	int r = 0;

	for (const char *line = text; r == 0 && *line;
	     line += strcspn(line, "\n"), line += *line != '\0') {
		const struct known_device *known;
		struct known_device device = { 0 };

		if (!(table->kind == DEVICE_DISK ? parse_disk(line, &now)
						 : parse_interface(line, &now)))
			continue;
		known = find_known(table, now.name, &next);
		if (known)
			device = *known;
		memcpy(device.last.name, now.name, sizeof(now.name));
		/* A new disk starts from zero, but an interface may only have been renamed. */
		if (known || (table->started && table->kind == DEVICE_DISK))
			r = add_gain(table, &device, &now, interval);
		device.last = now;
		if (r == 0)
			r = vec_push(&present, device);
	}
	vec_free(&table->known);
	table->known = present;
	if (table->started)
		sum_least_busy(table, interval);
	table->started = r == 0;
	return r;
}

void device_table_free(struct device_table *table)
{
	vec_free(&table->known);
}
