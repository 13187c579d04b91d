import { DeleteBucketCommand, type S3Client } from "@aws-sdk/client-s3";
import { S3Storage } from "./s3-storage.ts";

export async function removeBucket(s3: S3Client, bucket: string): Promise<void> {
  await new S3Storage(s3, bucket, "").deleteFolder("");
  await s3.send(new DeleteBucketCommand({ Bucket: bucket }));
}
