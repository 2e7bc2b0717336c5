/*
 * delta_json.c
 *	  libFuzzer target: our JSON scanner against json-c.
 *
 * What the scanner accepts, json-c must accept with the same value. json-c is the
 * laxer, so the converse is checked on its own rendering of that value.
 */
#include <json-c/json.h>
#include <stdlib.h>

#include "base/json_scan.h"
#include "base/limits.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
require(bool condition)
{
	if (!condition)
		abort();
}

static char *
terminated(PgfJsonScan *scan, PgfSlice text)
{
	PgfReadError error;

	return pgf_arena_copy(scan->arena, text, &error);
}

/* Fractions and huge numbers are only validated by the scanner, never converted. */
static json_object *
build_number(PgfJsonScan *scan)
{
	PgfJsonScan copy = *scan;
	int64_t integer = pgf_scan_integer(&copy, 0);
	PgfSlice text = pgf_scan_skip(scan);

	if (copy.fault == PGF_SCAN_OK)
		return json_object_new_int64(integer);
	return json_tokener_parse(terminated(scan, text));
}

static json_object *
build(PgfJsonScan *scan)
{
	json_object *result = NULL;
	PgfSlice text;

	switch (pgf_scan_peek(scan))
	{
		case '{':
			result = json_object_new_object();
			pgf_scan_enter(scan, '{');
			while (pgf_scan_member(scan, &text))
				json_object_object_add(result, terminated(scan, text), build(scan));
			return result;
		case '[':
			result = json_object_new_array();
			pgf_scan_enter(scan, '[');
			while (pgf_scan_element(scan))
				json_object_array_add(result, build(scan));
			return result;
		case '"':
		case 'n':
			text = pgf_scan_string(scan);
			return text.data ? json_object_new_string_len(text.data, (int) text.length)
							 : NULL;
		case 't':
		case 'f':
			return json_object_new_boolean(pgf_scan_boolean(scan));
		default:
			return build_number(scan);
	}
}

/* Returns whether the text is valid. Skipping it and reading it must agree on that. */
static bool
scan_text(PgfSlice text, json_object **value)
{
	PgfArena arena = {0};
	PgfJsonScan reading = pgf_scan_start(text, &arena);
	PgfJsonScan skipping = reading;

	*value = build(&reading);
	pgf_scan_skip(&skipping);
	require(pgf_scan_finish(&reading) == pgf_scan_finish(&skipping));
	pgf_arena_free(&arena);
	return reading.fault == PGF_SCAN_OK;
}

static void
compare_with_json_c(PgfSlice text, json_object *ours)
{
	json_tokener *tokener = json_tokener_new_ex(PGF_MAX_NESTING + 1);
	json_object *theirs = json_tokener_parse_ex(tokener, text.data, (int) text.length);
	json_object *again;

	/* A bare number may go on, for all that json-c knows. */
	if (json_tokener_get_error(tokener) == json_tokener_continue)
		theirs = json_tokener_parse_ex(tokener, " ", 1);
	require(json_tokener_get_error(tokener) == json_tokener_success);
	require(json_object_equal(ours, theirs));

	require(scan_text(
		pgf_slice(json_object_to_json_string_ext(theirs, JSON_C_TO_STRING_PRETTY)),
		&again));
	require(json_object_equal(again, theirs));
	json_object_put(again);
	json_object_put(theirs);
	json_tokener_free(tokener);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	PgfSlice text = {(const char *) data, size};
	json_object *ours;

	if (scan_text(text, &ours))
		compare_with_json_c(text, ours);
	json_object_put(ours);
	return 0;
}
