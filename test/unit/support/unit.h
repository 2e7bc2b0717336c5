/*
 * unit.h
 *	  Writing C unit tests for the code that needs no PostgreSQL.
 *
 * A file of test/unit/ tests one module, and defines its cases with TEST(name) at
 * the start of a line. Each case runs in a process of its own, in an empty working
 * directory. It fails at the first failed check, memory error or leak.
 */
#ifndef UNIT_H
#define UNIT_H

#include <string.h>

#include "base/read_error.h"

extern void unit_register(const char *name, void (*run)(void));
extern void unit_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4), noreturn));

#define TEST(name)                                                                     \
	static void test_##name(void);                                                     \
	__attribute__((constructor)) static void register_##name(void)                     \
	{                                                                                  \
		unit_register(#name, test_##name);                                             \
	}                                                                                  \
	static void test_##name(void)

#define FAIL(...) unit_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void) 0 : FAIL("%s is false", #condition))

#define CHECK_INT(actual, expected)                                                    \
	do                                                                                 \
	{                                                                                  \
		long long actual_ = (long long) (actual);                                      \
		long long expected_ = (long long) (expected);                                  \
		if (actual_ != expected_)                                                      \
			FAIL("%s is %lld, not %lld", #actual, actual_, expected_);                 \
	} while (0)

#define CHECK_TEXT(actual, expected)                                                   \
	do                                                                                 \
	{                                                                                  \
		const char *actual_ = (actual);                                                \
		const char *expected_ = (expected);                                            \
		if (strcmp(actual_, expected_) != 0)                                           \
			FAIL("%s is \"%s\", not \"%s\"", #actual, actual_, expected_);             \
	} while (0)

/* The error to pass to a call inside CHECK_OK or CHECK_FAILS. */
extern PgfReadError unit_error;

/* The call must return true, or a pointer. */
#define CHECK_OK(call)                                                                 \
	((call) ? (void) 0 : FAIL("%s failed: %s", #call, unit_error.message))

/* The call must fail with this kind of error, and a message that contains the text. */
#define CHECK_FAILS(call, error_kind, text)                                            \
	do                                                                                 \
	{                                                                                  \
		unit_error = (PgfReadError){0};                                                \
		CHECK(!(call));                                                                \
		if (unit_error.kind != (error_kind) || !strstr(unit_error.message, text))      \
			FAIL("%s failed with kind %d: %s", #call, unit_error.kind,                 \
				 unit_error.message);                                                  \
	} while (0)

#endif
