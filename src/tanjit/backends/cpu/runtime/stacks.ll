; Stacks of our own, on which recursion and large frames run, so that they do not depend on the size of the thread's.
;
; A segment, from its top down:  8 MB for recursive calls, the program's own `frames` for the last of those calls,
;                                8 MB for the libraries that it calls (OpenBLAS can take half of that), a guard.
; Above its top:                 0 its size, 8 the next spare segment, 16 its bounds.
; A stack's bounds:              0 its top, 8 the lowest address that may be used, 16 the lowest of its guard.
; A note of a stack that is left:  0 the stack pointer, 8 the bounds.
; A thread's record:             0 a note of its own stack, whose pointer is null while it is there,
;                                32 its spare segments, 40 the bytes that this call uses,
;                                48 the bottom of its own stack, 56 its margin.
; In the context:                152 the top of the segment that its code runs on.
;
; Python is always called on the thread's own stack, since it and `greenlet` take that for granted.

declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare void @PyErr_SetString(ptr, ptr)
@PyExc_RecursionError = external global ptr

@tj_deepest = global i64 0
@stack_key = internal global i64 0
@stack_is_full = private constant [56 x i8] c"maximum recursion depth exceeded for the thread's stack\00"

define void @tj_start_stacks() nounwind {
  call void @os_new_local(ptr @stack_key, ptr @end_thread)
  ret void
}

define internal ptr @this_thread() alwaysinline {
start:
  %key = load i64, ptr @stack_key
  %known = call ptr @os_local(i64 %key)
  %none = icmp eq ptr %known, null
  br i1 %none, label %make, label %found
found:
  ret ptr %known
make:
  %new = call ptr @start_thread(i64 %key)
  ret ptr %new
}

; Where the system does not say where a thread's stack ends, the margin is zero.
define internal ptr @start_thread(i64 %key) noinline {
  %thread = call ptr @calloc(i64 1, i64 64)
  call void @os_set_local(i64 %key, ptr %thread)
  %bottom.at = getelementptr i8, ptr %thread, i64 48
  %margin.at = getelementptr i8, ptr %thread, i64 56
  %size = call i64 @os_own_stack(ptr %bottom.at)
  %half = lshr i64 %size, 1
  %margin = call i64 @llvm.umin.i64(i64 %half, i64 131072)
  store i64 %margin, ptr %margin.at
  ret ptr %thread
}

define internal void @end_thread(ptr %thread) {
  %spare.at = getelementptr i8, ptr %thread, i64 32
  call void @unmap_segments(ptr %spare.at)
  call void @free(ptr %thread)
  ret void
}

define internal void @unmap_segments(ptr %list) {
start:
  br label %test
test:
  %top = load ptr, ptr %list
  %empty = icmp eq ptr %top, null
  br i1 %empty, label %done, label %drop
drop:
  %size = load i64, ptr %top
  %next.at = getelementptr i8, ptr %top, i64 8
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %list
  %down = sub i64 64, %size
  %base = getelementptr i8, ptr %top, i64 %down
  call void @os_unmap(ptr %base, i64 %size)
  br label %test
done:
  ret void
}

; The top of a segment of at least this size, or null. A call may have 2 GB of them in use, of which it fills half.
define internal ptr @take_segment(ptr %thread, i64 %size) alwaysinline {
start:
  %spare.at = getelementptr i8, ptr %thread, i64 32
  %spare = load ptr, ptr %spare.at
  %none = icmp eq ptr %spare, null
  br i1 %none, label %count, label %measure
measure:
  %its.size = load i64, ptr %spare
  %fits = icmp sge i64 %its.size, %size
  br i1 %fits, label %reuse, label %discard
reuse:
  %next.at = getelementptr i8, ptr %spare, i64 8
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %spare.at
  ret ptr %spare
discard:
  call void @unmap_segments(ptr %spare.at)
  br label %count
count:
  %used.at = getelementptr i8, ptr %thread, i64 40
  %used = load i64, ptr %used.at
  %allowed = icmp slt i64 %used, 2147483648
  br i1 %allowed, label %map, label %fail
map:
  %base = call ptr @os_map_stack(i64 %size, i64 1048576)
  %refused = icmp eq ptr %base, null
  br i1 %refused, label %fail, label %describe
describe:
  %up = sub i64 %size, 64
  %top = getelementptr i8, ptr %base, i64 %up
  %limit = getelementptr i8, ptr %base, i64 1048576
  %top.at = getelementptr i8, ptr %top, i64 16
  %limit.at = getelementptr i8, ptr %top, i64 24
  %base.at = getelementptr i8, ptr %top, i64 32
  store i64 %size, ptr %top
  store ptr %top, ptr %top.at
  store ptr %limit, ptr %limit.at
  store ptr %base, ptr %base.at
  ret ptr %top
fail:
  ret ptr null
}

; Call a function with the stack pointer at `top`, and note where it was. An `alloca` of a size that is not constant
; makes LLVM reach this frame through the frame pointer. The function may move the `bounds` of its stack.
define internal i32 @on_stack(ptr %top, ptr %bounds, ptr %function, ptr %argument, ptr %note) noinline optnone {
  %is.null = icmp eq ptr %top, null
  %nothing = zext i1 %is.null to i64
  %unused = alloca i8, i64 %nothing
  store volatile ptr %unused, ptr %note
  %here = call ptr @llvm.stacksave.p0()
  store ptr %here, ptr %note
  %outer = getelementptr i8, ptr %note, i64 8
  call void @os_change_stack(ptr %outer, ptr %bounds)
  call void @llvm.stackrestore.p0(ptr %top)
  %status = call i32 %function(ptr %argument)
  call void @llvm.stackrestore.p0(ptr %here)
  call void @os_change_stack(ptr %bounds, ptr %outer)
  ret i32 %status
}

; The status of `function(arguments)` on a segment of its own, or `refusal` if none can be had.
; Back on its own stack, a thread keeps one segment.
define i32 @tj_on_segment(ptr %context, ptr %function, ptr %arguments, i64 %frames, i32 %refusal) nounwind {
start:
  %ignored = alloca [4 x ptr]
  %thread = call ptr @this_thread()
  %over = add i64 %frames, 18874367
  %wanted = and i64 %over, -1048576
  %top = call ptr @take_segment(ptr %thread, i64 %wanted)
  %none = icmp eq ptr %top, null
  br i1 %none, label %fail, label %switch
fail:
  ret i32 %refusal
switch:
  %size = load i64, ptr %top
  call void @add_to(ptr %thread, i64 40, i64 %size)
  %top.at = getelementptr i8, ptr %context, i64 152
  %outer = load ptr, ptr %top.at
  store ptr %top, ptr %top.at
  %home = load ptr, ptr %thread
  %first = icmp eq ptr %home, null
  %note = select i1 %first, ptr %thread, ptr %ignored
  %bounds = getelementptr i8, ptr %top, i64 16
  %status = call i32 @on_stack(ptr %top, ptr %bounds, ptr %function, ptr %arguments, ptr %note)
  store ptr %home, ptr %thread
  store ptr %outer, ptr %top.at
  %less = sub i64 0, %size
  call void @add_to(ptr %thread, i64 40, i64 %less)
  %spare.at = getelementptr i8, ptr %thread, i64 32
  br i1 %first, label %trim, label %keep
trim:
  call void @unmap_segments(ptr %spare.at)
  br label %keep
keep:
  %spare = load ptr, ptr %spare.at
  %next.at = getelementptr i8, ptr %top, i64 8
  store ptr %spare, ptr %next.at
  store ptr %top, ptr %spare.at
  ret i32 %status
}

define internal i32 @on_own_stack(ptr %thread, ptr %function, ptr %argument) {
start:
  %ignored = alloca [4 x ptr]
  %home = load ptr, ptr %thread
  %there = icmp eq ptr %home, null
  br i1 %there, label %stay, label %switch
stay:
  %direct = call i32 %function(ptr %argument)
  ret i32 %direct
switch:
  %used.at = getelementptr i8, ptr %thread, i64 40
  %used = load i64, ptr %used.at
  store i64 0, ptr %used.at
  store ptr null, ptr %thread
  %bounds = getelementptr i8, ptr %thread, i64 8
  %status = call i32 @on_stack(ptr %home, ptr %bounds, ptr %function, ptr %argument, ptr %ignored)
  store ptr %home, ptr %thread
  store i64 %used, ptr %used.at
  ret i32 %status
}

; The record of a call: the function, which the result replaces, its arguments, and their number.
define internal i32 @call_recorded(ptr %call) {
  %arguments.at = getelementptr i8, ptr %call, i64 8
  %count.at = getelementptr i8, ptr %call, i64 16
  %function = load ptr, ptr %call
  %arguments = load ptr, ptr %arguments.at
  %count = load i64, ptr %count.at
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  store ptr %result, ptr %call
  ret i32 0
}

define ptr @tj_call_python(ptr %function, ptr %arguments, i64 %count) nounwind {
  %call = alloca [3 x ptr]
  %arguments.at = getelementptr i8, ptr %call, i64 8
  %count.at = getelementptr i8, ptr %call, i64 16
  store ptr %function, ptr %call
  store ptr %arguments, ptr %arguments.at
  store i64 %count, ptr %count.at
  %thread = call ptr @this_thread()
  call i32 @on_own_stack(ptr %thread, ptr @call_recorded, ptr %call)
  %result = load ptr, ptr %call
  ret ptr %result
}

; Whether the thread's own stack has room for a frame and then for Python. If not, RecursionError is set.
; Python counts the calls of a recursion that goes through a callback, but not the bytes that they take.
define i1 @tj_has_room_for_python(i64 %frame) nounwind {
start:
  %thread = call ptr @this_thread()
  %bottom.at = getelementptr i8, ptr %thread, i64 48
  %margin.at = getelementptr i8, ptr %thread, i64 56
  %bottom = load i64, ptr %bottom.at
  %margin = load i64, ptr %margin.at
  %home = load ptr, ptr %thread
  %here = call ptr @llvm.stacksave.p0()
  %there = icmp eq ptr %home, null
  %pointer = select i1 %there, ptr %here, ptr %home
  %address = ptrtoint ptr %pointer to i64
  %left = sub i64 %address, %bottom
  %needed = add i64 %margin, %frame
  %room = icmp uge i64 %left, %needed
  br i1 %room, label %done, label %raise
raise:
  %kind = load ptr, ptr @PyExc_RecursionError
  call void @PyErr_SetString(ptr %kind, ptr @stack_is_full)
  br label %done
done:
  ret i1 %room
}
