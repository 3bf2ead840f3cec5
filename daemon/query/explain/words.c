#include "daemon/query/explain/words.h"

#include "daemon/incidents/classify.h"
#include "lib/timestamp.h"

const char *service_in_words(struct query *query, uint32_t labels)
{
	const char *name = service_name(query->dict, labels);
	const char *unit = dict_label(query->dict, labels, LABEL_UNIT);
	const char *container = dict_label(query->dict, labels, LABEL_CONTAINER);
	const char *rest = skip_prefix(unit, name);

	if (!*name)
		return "the machine";
	if (*container)
		return streq(container, name) ? name
					      : query_text(query, "%s (in %s)", name, container);
	if (!has_suffix(unit, ".service"))
		return name;
	return rest && streq(rest, ".service") ? unit : query_text(query, "%s (%s)", name, unit);
}

static const char *number_in_words(struct query *query, double number)
{
	if (number < 0.005)
		return "0";
	return query_text(query, "%.*f", number < 0.995 ? 2 : number < 99.5 ? 1 : 0, number);
}

const char *level_in_words(struct query *query, enum measure measure, double level)
{
	uint64_t whole = (uint64_t)CLAMP(level + 0.5, 0, 9e18);

	switch (measures[measure].unit) {
	case MEASURED_IN_THREADS:
		return query_text(query, "%s threads", number_in_words(query, level));
	case MEASURED_IN_CORES:
		return query_text(query, "%s cores", number_in_words(query, level));
	case MEASURED_IN_NANOSECONDS:
		return query_text(query, "%s", format_duration(whole).text);
	case MEASURED_IN_BYTES:
		return query_text(query, "%s", format_size(whole).text);
	case MEASURED_IN_BYTES_PER_SECOND:
		return query_text(query, "%s/s", format_size(whole).text);
	case MEASURED_IN_EVENTS_PER_SECOND:
		return query_text(query, "%s a second", format_count(whole).text);
	case MEASURED_IN_SHARE:
		return query_text(query, "%.*f%%", level < 0.1 ? 1 : 0, level * 100);
	case MEASURED_IN_RATIO:
		return query_text(query, "%s times", number_in_words(query, level));
	case MEASURED_IN_EVENTS:
		break;
	}
	return whole == 1 ? "once" : query_text(query, "%s times", format_count(whole).text);
}

const char *clock_in_words(struct query *query, int64_t ns)
{
	return query_text(query, "%s", format_time_as(ns, "%H:%M:%S").text);
}

const char *list_in_words(struct query *query, const char *const *items, size_t count,
			  const char *conjunction)
{
	const char *text = count ? items[0] : "";

	for (size_t i = 1; i < count; i++)
		text = i + 1 < count ? query_text(query, "%s, %s", text, items[i])
				     : query_text(query, "%s %s %s", text, conjunction, items[i]);
	return text;
}

static const char *against_usual(struct query *query, const struct symptom *symptom)
{
	enum measure_unit unit = measures[symptom->measure].unit;
	double usual = from_millionths(symptom->usual);

	if (!symptom_has_usual(symptom))
		return "";
	return query_text(query, ", against %s before",
			  unit == MEASURED_IN_THREADS || unit == MEASURED_IN_CORES
				  ? number_in_words(query, usual)
				  : level_in_words(query, symptom->measure, usual));
}

const char *symptom_in_words(struct query *query, const struct symptom *symptom)
{
	const char *who = service_in_words(query, symptom->labels);
	const char *level =
		level_in_words(query, symptom->measure, from_millionths(symptom->level));
	const char *detail = dict_string(query->dict, symptom->detail);
	const char *against = against_usual(query, symptom);
	bool once = symptom->level <= to_millionths(1);

	switch (symptom->measure) {
	case MEASURE_OOM_KILLS:
		return query_text(query, "%s was killed%s%s for lack of memory.", who,
				  once ? "" : " ", once ? "" : level);
	case MEASURE_CRASHES:
		return query_text(query, "%s crashed%s%s with %s.", who, once ? "" : " ",
				  once ? "" : level, *detail ? detail : "a signal");
	case MEASURE_RESTARTS:
		return query_text(query, "%s keeps restarting: it failed %s.", who, level);
	case MEASURE_DISK_FULL:
		return query_text(query, "The file system %s is full: %s in use%s.", detail, level,
				  against);
	case MEASURE_CALL_TIME:
		return query_text(query, "%s slowed down: %s took %s on average%s.", who, detail,
				  level, against);
	case MEASURE_SLOWDOWN:
		return query_text(
			query, "%s got far less done: it waited (%s) %s as long as it computed%s.",
			who, detail, level, against);
	case MEASURE_MEMORY_GROWTH:
		return query_text(
			query, "%s kept growing: from %s to %s.", who,
			level_in_words(query, symptom->measure, from_millionths(symptom->usual)),
			level);
	case MEASURE_FORKS:
		return query_text(query, "%s started a storm of processes: %s%s.", who, level,
				  against);
	case MEASURE_INTERRUPTS:
		return query_text(query, "Interrupts took %s%s.", level, against);
	case MEASURE_PACKET_LOSS:
		return query_text(query,
				  "The network lost packets: TCP sent %s of its segments again%s.",
				  level, against);
	case MEASURE_STEAL:
		return query_text(query, "The hypervisor withheld %s of the CPUs' time%s.", level,
				  against);
	case MEASURE_COLLECTOR:
		return query_text(query, "%s spent %s on collecting garbage%s.", who, level,
				  against);
	case MEASURE_CPU:
		return query_text(query, "%s used more CPU: %s%s.", who, level, against);
	default:
		return query_text(query, "%s %s: %s waited %s%s.", who,
				  symptom->level / 3 * 2 > symptom->usual ? "stalled"
									  : "was held up",
				  level, measures[symptom->measure].phrase, against);
	}
}

static size_t other_victims(const struct dict *dict, const struct incident *incident)
{
	const struct symptom *all = incident->symptoms.items;
	size_t others = 0;

	for (size_t i = 1; i < incident->symptoms.count; i++) {
		bool counts = measure_is_wait(all[i].measure) || measure_is_event(all[i].measure);

		for (size_t j = 0; j < i && counts; j++)
			counts = service_key(dict, all[j].labels) !=
				 service_key(dict, all[i].labels);
		others += counts;
	}
	return others;
}

const char *harm_in_words(struct query *query, const struct incident *incident)
{
	const char *worst = symptom_in_words(query, incident->symptoms.items);
	size_t others = other_victims(query->dict, incident);

	if (!others)
		return worst;
	return query_text(query, "%s %zu other service%s suffered too.", worst, others,
			  plural(others));
}
