import { fromPrisma } from "watchbill/orm";
import { jobs, prisma } from "../../../lib/db";
import { welcome } from "../../../lib/tasks";

export async function POST(request: Request) {
  const { email } = await request.json();
  const { id } = await prisma.$transaction(async (tx) => {
    await tx.user.create({ data: { email } });
    return jobs.enqueue(welcome, email, { tx: fromPrisma(tx) });
  });
  return Response.json({ id });
}
