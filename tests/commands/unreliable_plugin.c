/* A plug-in for a world of one, with nothing but all_reduce. UNRELIABLE="FAULT N" plants a fault in its Nth
 * call on more than one element: "flip" changes a bit, "halve" drops the first half of the values, "skip"
 * writes nothing, and "crash" and "hang" do so. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <lockstep/plugin.h>

static char fault[8];
static int calls_left;

static lockstep_status create(const lockstep_setup* setup, lockstep_group* group, lockstep_error* error) {
  (void)setup, (void)error;
  const char* plan = getenv("UNRELIABLE");
  if (plan != NULL && sscanf(plan, "%7s %d", fault, &calls_left) != 2) return LOCKSTEP_INVALID_ARGUMENT;
  return group->size == 1 ? LOCKSTEP_OK : LOCKSTEP_UNSUPPORTED;
}

static void destroy(lockstep_group* group) { (void)group; }

static const char* objection(const lockstep_group* group, const lockstep_call* call) {
  (void)group;
  return call->collective == LOCKSTEP_ALL_REDUCE ? NULL : "it has only all_reduce";
}

/* The folder tells a test when to send its signal. */
static void hang(void) {
  mkdir("hanging", 0777);
  for (;;) pause();
}

static lockstep_status run(lockstep_group* group, const lockstep_call* call, lockstep_error* error) {
  (void)group, (void)error;
  const char* now = call->count > 1 && --calls_left == 0 ? fault : "";
  if (strcmp(now, "crash") == 0) abort();
  if (strcmp(now, "hang") == 0) hang();
  if (strcmp(now, "skip") != 0 && call->count > 0)
    memmove(call->out, call->in, call->count * call->element_size);
  if (strcmp(now, "flip") == 0) ((unsigned char*)call->out)[(call->count - 1) * call->element_size] ^= 1;
  if (strcmp(now, "halve") == 0) memset(call->out, 0, call->count / 2 * call->element_size);
  return LOCKSTEP_OK;
}

const lockstep_plugin* lockstep_plugin_entry(void) {
  static const lockstep_plugin plugin = {
      LOCKSTEP_PLUGIN_VERSION, sizeof plugin, "unreliable", create, destroy, objection, run};
  return &plugin;
}
