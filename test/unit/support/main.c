/*
 * main.c
 *	  Runs the one case of a unit test program that is named on its command line.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "unit.h"

#define MAX_CASES 1000

static struct
{
	const char *name;
	void (*run)(void);
} cases[MAX_CASES];
static int case_count;

PgfReadError unit_error;

void
unit_register(const char *name, void (*run)(void))
{
	CHECK(case_count < MAX_CASES);
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

void
unit_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);

	/* This skips the leak check, whose report would bury the message. */
	_Exit(EXIT_FAILURE);
}

int
main(int argc, char **argv)
{
	for (int i = 0; argc == 2 && i < case_count; i++)
		if (strcmp(cases[i].name, argv[1]) == 0)
		{
			cases[i].run();
			return EXIT_SUCCESS;
		}

	fprintf(stderr, "Usage: %s CASE\nThe cases are:\n", argv[0]);
	for (int i = 0; i < case_count; i++)
		fprintf(stderr, "  %s\n", cases[i].name);
	return EXIT_FAILURE;
}
