; The entry point's test of a dict: whether it has just these keys, in this order and of the same types.

declare i64 @PyDict_Size(ptr)
declare i32 @PyDict_Next(ptr, ptr, ptr, ptr)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)

define i1 @tj_has_keys(ptr %dict, ptr %keys) nounwind {
start:
  %place = alloca i64
  %key.at = alloca ptr
  store i64 0, ptr %place
  %size = call i64 @PyDict_Size(ptr %dict)
  %count = call i64 @PyTuple_Size(ptr %keys)
  %alike = icmp eq i64 %size, %count
  br i1 %alike, label %test, label %no
test:
  %k = phi i64 [0, %start], [%following, %compare]
  %more = icmp slt i64 %k, %count
  br i1 %more, label %compare, label %yes
compare:
  call i32 @PyDict_Next(ptr %dict, ptr %place, ptr %key.at, ptr null)
  %key = load ptr, ptr %key.at
  %expected = call ptr @PyTuple_GetItem(ptr %keys, i64 %k)
  %answer = call i32 @PyObject_RichCompareBool(ptr %key, ptr %expected, i32 2)
  %key.type.at = getelementptr i8, ptr %key, i64 8
  %key.type = load ptr, ptr %key.type.at
  %expected.type.at = getelementptr i8, ptr %expected, i64 8
  %expected.type = load ptr, ptr %expected.type.at
  %same.type = icmp eq ptr %key.type, %expected.type
  %same.value = icmp eq i32 %answer, 1
  %equal = and i1 %same.type, %same.value
  %following = add i64 %k, 1
  br i1 %equal, label %test, label %no
yes:
  ret i1 true
no:
  ret i1 false
}
