; What compiled code asks of Linux and macOS. `posix.py` adds the constants that differ between the two.

declare ptr @aligned_alloc(i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i64 @pthread_self()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)
declare extern_weak i32 @pthread_getattr_np(i64, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)

; Memory

; A block for `free`, which has `size` bytes from its first multiple of 64 on, or null.
define internal ptr @os_allocate(i64 %size) alwaysinline {
  %block = call ptr @aligned_alloc(i64 64, i64 %size)
  ret ptr %block
}

define internal i1 @advise(ptr %pages, i64 %bytes, ptr %advice.at) alwaysinline {
start:
  %advice = load i32, ptr %advice.at
  %unknown = icmp eq i32 %advice, 0
  br i1 %unknown, label %no, label %ask
ask:
  %failure = call i32 @madvise(ptr %pages, i64 %bytes, i32 %advice)
  %taken = icmp eq i32 %failure, 0
  ret i1 %taken
no:
  ret i1 false
}

define internal void @os_prefer_huge_pages(ptr %pages, i64 %bytes) alwaysinline {
  call i1 @advise(ptr %pages, i64 %bytes, ptr @MADV_HUGEPAGE)
  ret void
}

; Whether the system may now take these pages if it runs short, and give zeros in their place.
define internal i1 @os_offer(ptr %pages, i64 %bytes) alwaysinline {
  %taken = call i1 @advise(ptr %pages, i64 %bytes, ptr @MADV_FREE)
  ret i1 %taken
}

; Stacks

; Memory whose lowest `guard` bytes can't be touched, or null.
define internal ptr @os_map_stack(i64 %size, i64 %guard) {
start:
  %flags = load i32, ptr @MAP_FOR_STACKS
  %base = call ptr @mmap(ptr null, i64 %size, i32 3, i32 %flags, i32 -1, i64 0)
  %refused = icmp eq ptr %base, inttoptr (i64 -1 to ptr)
  br i1 %refused, label %fail, label %protect
protect:
  call i32 @mprotect(ptr %base, i64 %guard, i32 0)
  ret ptr %base
fail:
  ret ptr null
}

define internal void @os_unmap(ptr %base, i64 %size) alwaysinline {
  call i32 @munmap(ptr %base, i64 %size)
  ret void
}

; The size of this thread's own stack, whose bottom is stored. Only Linux says: elsewhere it is zero.
define internal i64 @os_own_stack(ptr %bottom.at) {
start:
  %attributes = alloca [16 x i64]
  %size.at = alloca i64
  %able = icmp ne ptr @pthread_getattr_np, null
  br i1 %able, label %ask, label %unknown
ask:
  %self = call i64 @pthread_self()
  %error = call i32 @pthread_getattr_np(i64 %self, ptr %attributes)
  %told = icmp eq i32 %error, 0
  br i1 %told, label %read, label %unknown
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %bottom.at, ptr %size.at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %size = load i64, ptr %size.at
  ret i64 %size
unknown:
  ret i64 0
}

; Tell a system that cares of the bounds of the stack that this thread goes to, and store those of the one it leaves.
define internal void @os_change_stack(ptr %old, ptr %new) alwaysinline {
  ret void
}

; Threads

; Whether `function(argument)` has started, on a thread that nothing waits for. A `stack` of zero bytes is the usual one.
define internal i1 @os_start_thread(ptr %function, ptr %argument, i64 %stack) noinline {
start:
  %handle.at = alloca i64
  %attributes = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack)  ; which refuses zero
  %error = call i32 @pthread_create(ptr %handle.at, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %detach, label %done
detach:
  %handle = load i64, ptr %handle.at
  call i32 @pthread_detach(i64 %handle)
  br label %done
done:
  ret i1 %started
}

; As Python's `threading.get_ident`.
define i64 @os_thread() nounwind alwaysinline {
  %self = call i64 @pthread_self()
  ret i64 %self
}

define internal void @os_yield() alwaysinline {
  call i32 @sched_yield()
  ret void
}

; A mutex and a condition variable have 128 bytes each.
define internal void @os_init_mutex(ptr %mutex) alwaysinline {
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  ret void
}

define internal void @os_lock(ptr %mutex) alwaysinline {
  call i32 @pthread_mutex_lock(ptr %mutex)
  ret void
}

define internal void @os_unlock(ptr %mutex) alwaysinline {
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @os_init_condition(ptr %condition) alwaysinline {
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define internal void @os_wait(ptr %condition, ptr %mutex) alwaysinline {
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  ret void
}

define internal void @os_signal(ptr %condition) alwaysinline {
  call i32 @pthread_cond_signal(ptr %condition)
  ret void
}

; A variable that each thread has for itself, by a key in a word of zeros. A thread that ends passes its value to `end`.
define internal void @os_new_local(ptr %key.at, ptr %end) alwaysinline {
  call i32 @pthread_key_create(ptr %key.at, ptr %end)
  ret void
}

define internal ptr @os_local(i64 %key) alwaysinline {
  %value = call ptr @pthread_getspecific(i64 %key)
  ret ptr %value
}

define internal void @os_set_local(i64 %key, ptr %value) alwaysinline {
  call i32 @pthread_setspecific(i64 %key, ptr %value)
  ret void
}

; Time

define void @os_sleep(i32 %microseconds) nounwind {
  call i32 @usleep(i32 %microseconds)
  ret void
}

; By a clock that never goes back.
define i64 @os_nanoseconds() nounwind {
  %time = alloca [2 x i64]
  %clock = load i32, ptr @CLOCK_MONOTONIC
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %rest.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %rest = load i64, ptr %rest.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}
