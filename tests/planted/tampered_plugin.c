/* Stands in for the plug-in that TAMPERED_PLUGIN names, and passes every call on to it. With TAMPER=flip it
 * then changes a high bit in the last element of each all_reduce. With TAMPER=doze, rank 2 keeps falling
 * asleep, as on a busy machine. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <lockstep/plugin.h>

static const lockstep_plugin* real;
static pthread_t sleeper;
static int is_dozing;

static void doze(int number) {
  (void)number;
  usleep(1000);
}

static void* keep_interrupting(void* unused) {
  while (usleep(1200) == 0 && pthread_kill(sleeper, SIGUSR1) == 0) {
  }
  return unused;
}

static lockstep_status run(lockstep_group* group, const lockstep_call* call, lockstep_error* error) {
  const char* tamper = getenv("TAMPER");
  if (strcmp(tamper, "doze") == 0 && group->rank == 2 && !is_dozing) {
    pthread_t thread;
    const struct sigaction action = {.sa_handler = doze, .sa_flags = SA_RESTART};
    sleeper = pthread_self();
    is_dozing =
        sigaction(SIGUSR1, &action, NULL) == 0 && pthread_create(&thread, NULL, keep_interrupting, NULL) == 0;
  }
  const lockstep_status status = real->run(group, call, error);
  if (strcmp(tamper, "flip") == 0 && call->collective == LOCKSTEP_ALL_REDUCE && call->count > 0)
    ((unsigned char*)call->out)[call->count * call->element_size - 1] ^= 0x20;
  return status;
}

const lockstep_plugin* lockstep_plugin_entry(void) {
  static lockstep_plugin table;
  const lockstep_plugin* (*entry)(void) = NULL;
  void* symbol = dlsym(dlopen(getenv("TAMPERED_PLUGIN"), RTLD_NOW), "lockstep_plugin_entry");
  memcpy(&entry, &symbol, sizeof entry);
  real = entry();
  table = *real;
  table.run = run;
  return &table;
}
